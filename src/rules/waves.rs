//! The steps in which a source with waves or hooks is written. Each starts once those before it are healthy.

use compact_str::CompactString;

use super::Run;
use crate::render::{Body, Tier, Timing};

/// An object's place in that order.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wave {
    /// Namespaces and CRDs that name no wave. Anything else may need them, a hook too.
    #[default]
    Foundation,
    /// By weight. Within one, what does not run comes first, and then each Job or Pod by name, as in helm.
    HookBefore(i32, Option<CompactString>),
    Numbered(i32),
    HookAfter(i32, Option<CompactString>),
    /// After every other.
    End,
}

impl Wave {
    /// `run` is that of the body's release, if it has one.
    pub fn of(body: &Body, run: Option<&Run>) -> Self {
        let (traits, key) = (body.traits(), &body.key);
        match (traits.hook, traits.wave) {
            (Some(hook), _) => {
                let name = hook.runs.then(|| key.name().into());
                match run.and_then(|run| run.timing(hook)).or(hook.upgrade).or(hook.install) {
                    Some(Timing::After) => Self::HookAfter(hook.weight, name),
                    _ => Self::HookBefore(hook.weight, name),
                }
            }
            (None, None) if Tier::of(key.kind()) == Tier::Foundation => Self::Foundation,
            (None, wave) => Self::Numbered(wave.unwrap_or_default()),
        }
    }
}
