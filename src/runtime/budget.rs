//! `memoryBudget`: memory is charged before it is used, and work that does not fit waits its turn.
//!
//! Each use has a share of its own, so that large work never stands in front of small work. One member gets
//! only a part of each share, so that one which hangs holds up no other.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::clock;
use crate::model::{TreeLimits, lock};

const KIB: usize = 1 << 10;
/// `memoryBudget` where the process has no limit.
const DEFAULT_BUDGET: usize = 256 << 20;
/// This many members can use up a share.
const MEMBERS_PER_SHARE: usize = 8;
/// The largest write that needs no turn, if its member has no other such write.
const SPARE: usize = 128 * KIB;
/// With less, helm does not start.
const LEAST_PROGRAM: usize = 128 << 20;
const BACKLOG_CHECK: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    SmallWrite,
    LargeWrite,
    /// A list in progress.
    List,
    /// A large object that is coming in by a list or a watch.
    LargeRead,
    Render,
    /// What could be dropped, and made or read again.
    Cache,
}

/// In sixteenths of the budget, by [`Use`].
const SHARES: [usize; 6] = [2, 4, 2, 2, 4, 2];

/// What to say when [`Budget::try_keep`] has no room.
pub const NO_ROOM: &str = "large sources and templates together would fill over half of fedsync's memory limit; \
                           raise that, or remove some and run `fedsync retry`";

/// The process's budget. Clones share it.
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    /// Past this, the process is killed.
    limit: Option<usize>,
    shares: Mutex<Shares>,
    used: AtomicUsize,
    /// The part of `used` that is not given back when some work ends.
    lasting: AtomicUsize,
}

/// Free KiB, by [`Use`].
struct Shares {
    total: usize,
    free: [Arc<Semaphore>; SHARES.len()],
}

/// One member's part of the budget. Clones share it.
#[derive(Clone)]
pub struct MemoryAccount {
    budget: Budget,
    shares: Arc<Mutex<Shares>>,
    /// One small write may always go, however many other members hang.
    spare: Arc<Semaphore>,
}

/// Memory that may be used until this is dropped.
pub struct Charge {
    budget: Budget,
    bytes: usize,
    is_lasting: bool,
    _permit: Option<OwnedSemaphorePermit>,
    _allowed: Option<Allowed>,
}

/// A member's leave to ask for a charge.
pub struct Allowed {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(limit: Option<usize>) -> Self {
        let shares = Mutex::new(Shares::new(default_total(limit)));
        Self(Arc::new(Shared { limit, shares, used: AtomicUsize::new(0), lasting: AtomicUsize::new(0) }))
    }

    /// Takes `memoryBudget`. What has been charged so far does not count against a new total.
    pub fn configure(&self, total: Option<usize>) {
        let (total, mut shares) = (total.unwrap_or(default_total(self.0.limit)), lock(&self.0.shares));
        if let Some(limit) = self.0.limit.filter(|limit| total > *limit && total != shares.total) {
            let limit = format!("{}Mi", limit >> 20);
            tracing::warn!(limit, "memoryBudget is above the process's memory limit, and cannot keep it within that");
        }
        shares.resize(total);
    }

    pub fn total(&self) -> usize {
        lock(&self.0.shares).total
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Whether small writes are waiting for their turn.
    pub fn is_crowded(&self) -> bool {
        lock(&self.0.shares).free[Use::SmallWrite as usize].available_permits() == 0
    }

    pub fn limits(&self) -> TreeLimits {
        TreeLimits::new(self.0.limit)
    }

    pub fn account(&self) -> MemoryAccount {
        let shares = Arc::new(Mutex::new(Shares::new(self.total() / MEMBERS_PER_SHARE)));
        MemoryAccount { budget: self.clone(), shares, spare: Arc::new(Semaphore::new(1)) }
    }

    /// Waits until `bytes` fit. More than the share runs alone.
    pub async fn charge(&self, what: Use, bytes: usize) -> Charge {
        // A render may take seconds, so it leaves room for another.
        let most = if what == Use::Render { lock(&self.0.shares).size(what) / 2 } else { usize::MAX };
        let (free, kib) = lock(&self.0.shares).price(what, bytes.min(most));
        self.book(bytes, free.acquire_many_owned(kib).await.ok())
    }

    /// Room for something that can be done without, if there is any.
    pub fn try_cache(&self, bytes: usize) -> Option<Charge> {
        let free = lock(&self.0.shares).free[Use::Cache as usize].clone();
        let permit = free.try_acquire_many_owned(bytes.div_ceil(KIB).try_into().ok()?).ok()?;
        Some(self.book(bytes, Some(permit)))
    }

    /// Room for content that stays until a source changes. Waiting would not make any, so there is none once
    /// such content fills half of the process's limit.
    pub fn try_keep(&self, bytes: usize) -> Option<Charge> {
        let room = self.0.limit.map_or(usize::MAX, |limit| limit / 2);
        self.0.lasting.try_update(Relaxed, Relaxed, |kept| kept.checked_add(bytes).filter(|it| *it <= room)).ok()?;
        let mut charge = self.book(bytes, None);
        charge.is_lasting = true;
        Some(charge)
    }

    /// The most that a helm child may take. Two of them and a busy daemon fit into twice the budget.
    pub fn program_limit(&self) -> usize {
        (self.total() / 4 * 3).max(LEAST_PROGRAM)
    }

    /// Counts a helm child, which has had its turn.
    pub fn count_program(&self) -> Charge {
        self.book(self.program_limit(), None)
    }

    fn book(&self, bytes: usize, permit: Option<OwnedSemaphorePermit>) -> Charge {
        self.0.used.fetch_add(bytes, Relaxed);
        Charge { budget: self.clone(), bytes, is_lasting: false, _permit: permit, _allowed: None }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(None)
    }
}

impl MemoryAccount {
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub async fn charge(&self, what: Use, bytes: usize) -> Charge {
        let in_turn = async {
            let allowed = self.allow(what, bytes).await;
            self.budget.charge(what, bytes).await.with(allowed)
        };
        let spare = async {
            // If the share is used up for want of CPU, and not by members that hang, one more write gains nothing.
            while self.budget.is_crowded() && clock::has_backlog() {
                Box::pin(tokio::time::sleep(BACKLOG_CHECK)).await;
            }
            self.spare.clone().acquire_owned().await
        };
        tokio::select! {
            biased;
            spare = spare, if what == Use::SmallWrite && bytes <= SPARE => {
                self.budget.book(bytes, spare.ok())
            }
            charge = in_turn => charge,
        }
    }

    /// The first half of [`Self::charge`]: waits until this member uses little enough.
    pub async fn allow(&self, what: Use, bytes: usize) -> Allowed {
        let (free, kib) = {
            let mut shares = lock(&self.shares);
            shares.resize(self.budget.total() / MEMBERS_PER_SHARE);
            shares.price(what, bytes)
        };
        Allowed { _permit: free.acquire_many_owned(kib).await.ok() }
    }
}

impl Charge {
    pub fn with(mut self, allowed: Allowed) -> Self {
        self._allowed = Some(allowed);
        self
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(self.bytes, Relaxed);
        if self.is_lasting {
            self.budget.0.lasting.fetch_sub(self.bytes, Relaxed);
        }
    }
}

impl Shares {
    fn new(total: usize) -> Self {
        Self { total, free: SHARES.map(|share| Arc::new(Semaphore::new(kib_of(total, share)))) }
    }

    fn resize(&mut self, total: usize) {
        if total != self.total {
            *self = Self::new(total);
        }
    }

    fn size(&self, what: Use) -> usize {
        kib_of(self.total, SHARES[what as usize]) * KIB
    }

    fn price(&self, what: Use, bytes: usize) -> (Arc<Semaphore>, u32) {
        let kib = bytes.min(self.size(what)).div_ceil(KIB);
        (self.free[what as usize].clone(), kib.try_into().unwrap_or(u32::MAX))
    }
}

fn kib_of(total: usize, sixteenths: usize) -> usize {
    (total / 16 * sixteenths / KIB).max(1)
}

fn default_total(limit: Option<usize>) -> usize {
    limit.map_or(DEFAULT_BUDGET, |limit| limit / 2)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn work_that_does_not_fit_waits_and_holds_up_no_other_use() {
        let budget = Budget::new(Some(512 * MIB));
        let first = budget.charge(Use::LargeWrite, 40 * MIB).now_or_never().unwrap();
        let mut second = Box::pin(budget.charge(Use::LargeWrite, 40 * MIB));
        assert!((&mut second).now_or_never().is_none());
        assert!(budget.charge(Use::SmallWrite, MIB).now_or_never().is_some());
        assert_eq!(budget.used(), 40 * MIB);
        drop(first);
        assert!(second.now_or_never().is_some());
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn more_than_the_budget_runs_alone() {
        let budget = Budget::default();
        budget.configure(Some(16 * MIB));
        let _large = budget.charge(Use::LargeWrite, 100 * MIB).now_or_never().unwrap();
        assert!(budget.charge(Use::LargeWrite, 1).now_or_never().is_none());
    }

    #[test]
    fn a_member_that_gives_nothing_back_holds_up_no_other() {
        let budget = Budget::default();
        let (hanging, healthy) = (budget.account(), budget.account());
        let held: Vec<_> = std::iter::from_fn(|| hanging.charge(Use::LargeWrite, MIB).now_or_never()).collect();
        assert_eq!(held.len(), 8);
        assert!(healthy.charge(Use::LargeWrite, MIB).now_or_never().is_some());
        assert!(!budget.is_crowded());
        let _all = budget.charge(Use::SmallWrite, usize::MAX / 2).now_or_never().unwrap();
        assert!(budget.is_crowded());
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| healthy.charge(Use::SmallWrite, KIB).now_or_never())).len(), 1);
    }

    #[test]
    fn lasting_content_gets_half_of_the_limit_and_caches_only_what_is_free() {
        let budget = Budget::new(Some(512 * MIB));
        let kept = budget.try_keep(200 * MIB).unwrap();
        assert!(budget.try_keep(100 * MIB).is_none());
        drop(kept);
        assert!(budget.try_keep(100 * MIB).is_some());
        assert!(budget.try_cache(32 * MIB).is_some() && budget.try_cache(33 * MIB).is_none());
    }
}
