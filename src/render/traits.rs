//! What only some objects have: a wave, a hook, the chart or bundle that they come from.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failed;
use crate::{
    api::marks,
    model::{Failure, GroupKind, Meta, ObjectKey},
};

pub const HOOK: &str = "helm.sh/hook";
const HOOK_WEIGHT: &str = "helm.sh/hook-weight";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Traits {
    /// `fedsync.io/wave`.
    pub wave: Option<i32>,
    pub hook: Option<Hook>,
    pub release: Option<Release>,
    /// If it has random values: the rendering that they are from.
    pub draw: Option<u32>,
    /// Under `restartOnChange`: the ConfigMaps and Secrets that its pods use.
    pub configs: Vec<ObjectKey>,
}

/// One entry of `content`, with its values for one member. These hashes are stored, and none follows a Secret's data.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// Tells it from the source's other entries, whatever its version.
    pub name: u32,
    /// Of its files and its values.
    pub version: u32,
    /// Of the versions of the Secrets that feed it. A new label changes those too.
    pub secrets: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hook {
    /// When it runs in an install, and in an upgrade.
    pub install: Option<Timing>,
    pub upgrade: Option<Timing>,
    pub weight: i32,
    /// It is a Job or a Pod, and so must complete.
    pub runs: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Timing {
    Before,
    After,
}

/// Where an object of `content` comes from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Provenance {
    pub release: Release,
    /// A Secret has fed it.
    pub is_secret: bool,
    /// The fields that differ from one rendering to the next, each with the value that it has in this one.
    pub generated: Vec<(String, Value)>,
    pub draw: u32,
}

impl Traits {
    pub(super) fn read(
        key: &ObjectKey,
        object: &Value,
        provenance: Option<&Provenance>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Failure> {
        let wave = object["metadata"]["annotations"].get(marks::WAVE).map(|_| {
            wave_of(object).ok_or_else(|| failed(format!("annotation {} must be an integer in quotes", marks::WAVE)))
        });
        let hook = provenance.and_then(|_| Hook::read(key.kind(), object));
        if provenance.is_none() && object.annotation(HOOK).is_some() {
            warnings.push(format!("{HOOK} counts only in spec.content, so this is written like any other object"));
        }
        let events = events(object);
        let is_twice = |event| ["pre", "post"].iter().all(|when| events.contains(&format!("{when}-{event}")));
        if hook.is_some_and(|hook| hook.runs) && ["install", "upgrade"].into_iter().any(is_twice) {
            warnings.push("the hook is for both before and after the rest, and runs only before".into());
        }
        let release = provenance.map(|provenance| provenance.release);
        Ok(Self { wave: wave.transpose()?, hook, release, ..Self::default() })
    }

    /// Its hook, if it is one that must complete.
    pub fn runnable_hook(&self) -> Option<Hook> {
        self.hook.filter(|hook| hook.runs)
    }

    /// Whether its source is written in more than one step.
    pub fn is_staged(&self) -> bool {
        self.wave.is_some() || self.hook.is_some()
    }
}

impl Hook {
    /// `None` unless the object is a hook for an install or an upgrade.
    pub(super) fn read(kind: &GroupKind, object: &Value) -> Option<Self> {
        let events = events(object);
        let timing = |event: &str| {
            let mut both = [("pre", Timing::Before), ("post", Timing::After)].into_iter();
            both.find(|(when, _)| events.contains(&format!("{when}-{event}"))).map(|(_, timing)| timing)
        };
        let (install, upgrade) = (timing("install"), timing("upgrade"));
        // As in helm, a weight that is no integer counts as 0.
        let weight = object.annotation(HOOK_WEIGHT).and_then(|text| text.trim().parse().ok()).unwrap_or_default();
        let runs = kind.is("batch", "Job") || kind.is("", "Pod");
        install.or(upgrade).map(|_| Self { install, upgrade, weight, runs })
    }
}

/// `fedsync.io/wave` of a manifest or a copy.
pub fn wave_of(object: &Value) -> Option<i32> {
    object.annotation(marks::WAVE)?.trim().parse().ok()
}

fn events(object: &Value) -> Vec<String> {
    object.annotation(HOOK).into_iter().flat_map(|text| text.split(',')).map(|it| it.trim().to_lowercase()).collect()
}
