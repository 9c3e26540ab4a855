//! Shows a set of copies that wait for a person, asks, and releases exactly that set.

use anyhow::{Result, bail};

use super::{
    host::Host,
    target::Located,
    terminal::{Page, confirm, plain, say},
};
use crate::{
    api::CopySet,
    view::{MemberView, text::count},
};

#[derive(Debug, clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
    /// Only list the copies
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Refuse unless the set still has this id, as an earlier listing showed it
    #[arg(long, value_name = "ID")]
    id: Option<String>,
}

/// One sort of set.
pub struct Release {
    /// What one of its copies is called.
    pub noun: &'static str,
    pub annotation: &'static str,
}

/// A set, and the member or the source whose status shows it.
pub struct Offer {
    pub holder: Located,
    pub set: CopySet,
    /// Why they are held; empty if the noun says it.
    pub why: String,
}

impl Offer {
    pub fn of_member(member: &MemberView, set: Option<&CopySet>) -> Option<Self> {
        Some(Self { holder: Located::member(&member.name), set: set?.clone(), why: String::new() })
    }

    /// `in eu`, `of fr/web`.
    fn place(&self) -> String {
        match self.holder.is_member() {
            true => format!("in {}", self.holder.key.name()),
            false => format!("of {}", self.holder.name()),
        }
    }

    fn question(&self) -> String {
        let copies = count(self.set.count as usize, "copy");
        match self.holder.is_member() {
            true => format!("Delete {copies} from {}?", self.holder.key.name()),
            false => format!("Remove {copies} of {}?", self.holder.name()),
        }
    }
}

impl Release {
    /// False if the user declined a set.
    pub async fn run(&self, host: &Host, offers: &[Offer], consent: &Consent) -> Result<bool> {
        if let Some(id) = &consent.id
            && let Some(offer) = offers.iter().find(|offer| offer.set.id != *id)
        {
            bail!("the set {} has the id {}, not {id}; list it again", offer.place(), offer.set.id);
        }
        if offers.is_empty() {
            say(format!("No {}s.", self.noun))?;
        }
        let mut all_released = true;
        for offer @ Offer { holder, set, why } in offers {
            let amount = count(set.count as usize, self.noun);
            let mut page = Page::new();
            page.line(format!("{amount} {} (id {}):", offer.place(), set.id));
            if !why.is_empty() {
                page.line(format!("  {why}"));
            }
            list(&mut page, set);
            page.print()?;
            if consent.dry_run {
                continue;
            }
            if consent.yes || confirm(&offer.question())? {
                // The id stands for the set that was shown: one that has changed since is not released.
                holder.annotate(host, self.annotation, Some(&set.id)).await?;
                say(format!("{}: {amount} released", holder.name()))?;
            } else {
                say(format!("{}: nothing released", holder.name()))?;
                all_released = false;
            }
        }
        Ok(all_released)
    }
}

/// A member's set shows whose each copy is, and a source's where it is.
pub fn list(page: &mut Page, set: &CopySet) {
    let by_member = set.objects.iter().any(|copy| !copy.member.is_empty());
    let rows = set.objects.iter().map(|copy| {
        vec![plain(format!("  {}", copy.object)), plain(if by_member { &copy.member } else { &copy.owner })]
    });
    page.table(&["  OBJECT", if by_member { "MEMBER" } else { "OWNER" }], rows);
    match (set.count as usize).saturating_sub(set.objects.len()) {
        0 => {}
        more => page.line(format!("  and {more} more")),
    }
}
