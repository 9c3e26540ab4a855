//! Runs compiling and rendering that would take long on threads of their own, where sources and namespaces take turns.

use std::{
    hash::Hash,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::budget::{Budget, Use};
use crate::{
    definition::limits::PARSER_STACK,
    model::{SourceKey, WeakMap, lock},
};

/// More than there are cores, so that short work need not wait for the end of long work.
const THREADS: usize = 4;
const THREADS_PER_NAMESPACE: usize = 2;
/// Programs that run at once. Each may take most of the memory budget, for a moment.
const PROGRAMS: usize = 2;
/// Downloads from one server at once.
const DOWNLOADS: usize = 2;
/// They yield the cores to the threads that serve everybody else.
const NICENESS: i32 = 10;
/// Work that costs at most this is done on the spot. Building this many bytes of trees takes about a millisecond.
const INLINE_COST: usize = 1 << 20;

/// Clones share the threads.
#[derive(Clone)]
pub struct Offload(Arc<Shared>);

struct Shared {
    budget: Budget,
    sources: Queues<SourceKey>,
    namespaces: Queues<Box<str>>,
    /// Those who run programs, and the servers that are downloaded from.
    outside: Queues<String>,
    programs: Arc<Semaphore>,
    /// `None` in a simulation, which could not repeat with threads.
    threads: Option<Arc<Semaphore>>,
    inline_cost: usize,
    /// The end of the last slot that was given out.
    slots_end: Mutex<Option<Instant>>,
}

/// A queue for each key, for as long as somebody is in it.
struct Queues<K>(WeakMap<K, Semaphore>);

pub type Turn = Option<OwnedSemaphorePermit>;

impl Offload {
    pub fn new(budget: Budget) -> Self {
        Self::with(budget, Some(Arc::new(Semaphore::new(THREADS))), INLINE_COST)
    }

    /// Takes the same turns, and does the work in the caller's task. `eager` treats all work as costly.
    #[cfg(test)]
    pub fn without_threads(eager: bool) -> Self {
        Self::with(Budget::default(), None, if eager { 0 } else { INLINE_COST })
    }

    fn with(budget: Budget, threads: Option<Arc<Semaphore>>, inline_cost: usize) -> Self {
        let (sources, namespaces) = (Queues(WeakMap::default()), Queues(WeakMap::default()));
        let (outside, programs) = (Queues(WeakMap::default()), Arc::new(Semaphore::new(PROGRAMS)));
        Self(Arc::new(Shared {
            budget,
            sources,
            namespaces,
            outside,
            programs,
            threads,
            inline_cost,
            slots_end: Mutex::default(),
        }))
    }

    pub fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// The most that work may cost, in bytes of trees, to be done without [`Self::run`].
    pub fn inline_cost(&self) -> usize {
        self.0.inline_cost
    }

    /// When a slot of this `length` begins, after all that were given out before. It spaces work that every worker
    /// does now and then, so that a thousand of them spend no more on it than a few.
    pub fn slot(&self, now: Instant, length: Duration) -> Instant {
        let mut end = lock(&self.0.slots_end);
        let start = end.map_or(now, |end| end.max(now));
        *end = Some(start + length);
        start
    }

    /// Lets one piece of a source's work go on at a time, so that it holds one place in each later queue,
    /// and not one for each member.
    pub async fn turn(&self, source: &SourceKey) -> Turn {
        self.0.sources.join(source.clone(), 1).await
    }

    /// Runs `work`, which needs `bytes` of memory. It goes on to its end if the caller stops waiting.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let turn = self.0.namespaces.join(namespace.into(), THREADS_PER_NAMESPACE).await;
        let Some(threads) = self.0.threads.clone() else { return work() };
        let held = (turn, threads.acquire_owned().await, self.0.budget.charge(Use::Render, bytes).await);
        on_own_thread(held, work).await
    }

    /// Runs `work`, which waits for a program. A namespace, or a source that has none, runs one at a time,
    /// and holds up no render.
    pub async fn run_program<T: Send + 'static>(
        &self,
        source: &SourceKey,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let owner = if source.namespace().is_empty() { source.to_string() } else { source.namespace().into() };
        let turn = self.0.outside.join(owner, 1).await;
        on_own_thread((turn, self.0.programs.clone().acquire_owned().await), work).await
    }

    /// A turn to download from the server at this URL. One that is slow holds up only those who use it.
    pub async fn download_turn(&self, server: String) -> Turn {
        self.0.outside.join(server, DOWNLOADS).await
    }
}

/// `held` is dropped when the work ends.
async fn on_own_thread<T: Send + 'static>(held: impl Send + 'static, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name("render".into()).stack_size(2 * PARSER_STACK).spawn(move || {
        #[cfg(target_os = "linux")]
        rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS).ok();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        drop(held);
        done.send(outcome).ok();
    });
    match (thread, result.await) {
        (_, Ok(Ok(result))) => result,
        (_, Ok(Err(panic))) => std::panic::resume_unwind(panic),
        // As when memory runs out, only a new process can help.
        (thread, Err(_)) => panic!("cannot start a thread: {:?}", thread.err()),
    }
}

impl<K: Eq + Hash> Queues<K> {
    async fn join(&self, key: K, at_once: usize) -> Turn {
        self.0.get_or_insert_with(key, || Semaphore::new(at_once)).acquire_owned().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures::{StreamExt, stream::FuturesUnordered};

    use super::*;

    #[tokio::test]
    async fn a_namespace_with_endless_work_leaves_threads_for_another() {
        let offload = Offload::new(Budget::default());
        let (_holds, mut busy): (Vec<_>, FuturesUnordered<_>) = (0..20)
            .map(|_| mpsc::channel::<()>())
            .map(|(hold, held)| (hold, offload.run("greedy", 1 << 20, move || held.recv())))
            .unzip();
        tokio::select! {
            biased;
            _ = busy.next() => panic!("the work is held"),
            name = offload.run("other", 1 << 30, || std::thread::current().name().map(String::from)) => {
                assert_eq!(name.as_deref(), Some("render"));
            }
        }
    }
}
