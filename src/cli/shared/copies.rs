//! Shows a set of copies that a member would delete, asks, and releases exactly that set.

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
    pub set: fn(&MemberView) -> Option<&CopySet>,
}

impl Release {
    /// Goes through the named members, or all if none is named. False if the user declined a set.
    pub async fn run(&self, host: &Host, names: &[String], consent: &Consent) -> Result<bool> {
        let mut members = if names.is_empty() { host.required_members().await? } else { Vec::new() };
        for name in names {
            members.push(MemberView::read(&Located::member(name).get(host).await?));
        }
        let sets: Vec<_> = members.iter().filter_map(|member| Some((member, (self.set)(member)?))).collect();
        if let Some(id) = &consent.id
            && let Some((member, set)) = sets.iter().find(|(_, set)| set.id != *id)
        {
            bail!("the set in {} has the id {}, not {id}; list it again", member.name, set.id);
        }
        if sets.is_empty() {
            say(format!("No {}s.", self.noun))?;
        }
        let mut all_released = true;
        for (member, set) in sets {
            let amount = count(set.count as usize, self.noun);
            let mut page = Page::new();
            page.line(format!("{amount} in {} (id {}):", member.name, set.id));
            list(&mut page, set);
            page.print()?;
            if consent.dry_run {
                continue;
            }
            let question = format!("Delete {} from {}?", count(set.count as usize, "copy"), member.name);
            if consent.yes || confirm(&question)? {
                // The id stands for the set that was shown: one that has changed since is not released.
                Located::member(&member.name).annotate(host, self.annotation, Some(&set.id)).await?;
                say(format!("mc/{}: {amount} released", member.name))?;
            } else {
                say(format!("mc/{}: nothing released", member.name))?;
                all_released = false;
            }
        }
        Ok(all_released)
    }
}

pub fn list(page: &mut Page, set: &CopySet) {
    let rows = set.objects.iter().map(|copy| vec![plain(format!("  {}", copy.object)), plain(&copy.owner)]);
    page.table(&["  OBJECT", "OWNER"], rows);
    match (set.count as usize).saturating_sub(set.objects.len()) {
        0 => {}
        more => page.line(format!("  and {more} more")),
    }
}
