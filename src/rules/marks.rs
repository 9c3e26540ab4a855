//! The marks that fedsync keeps on some copies, beside the stamp. They are no part of a body or its hash.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use super::hooks::hex;
use crate::{
    api::marks,
    fields::Managers,
    model::{Meta, ObjectKey, POD_TEMPLATE, rolls},
    render::{self, HookProgress, Tier},
};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Marks {
    /// `fedsync.io/wave`.
    pub wave: Option<i32>,
    /// `fedsync.io/hook-run`, and how far the hook has come.
    pub hook: Option<(u32, HookProgress)>,
    pub generated: Option<Generated>,
    /// `fedsync.io/config`: on a ConfigMap or a Secret, or in a workload's pod template.
    pub config: Option<Timestamp>,
    /// `fedsync.io/on-immutable: Recreate`.
    pub recreates: bool,
    /// `fedsync.io/earlier-content`.
    pub earlier_content: Option<u32>,
    /// `fedsync.io/taken-over`.
    pub taken_over: bool,
}

/// `fedsync.io/generated`: `<version>.<draw>`, and `.anew` if that is so.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Generated {
    /// [`render::Release::version`] when the values were set.
    pub version: u32,
    /// The rendering that they are from; 0 if they were there before fedsync.
    pub draw: u32,
    /// An earlier value was lost.
    pub is_anew: bool,
}

impl Marks {
    pub fn read(key: &ObjectKey, object: &Value) -> Self {
        let holder = if rolls(key.kind()) { object.pointer(POD_TEMPLATE).unwrap_or(&Value::Null) } else { object };
        Self {
            wave: render::wave_of(object),
            hook: object.annotation(marks::HOOK_RUN).and_then(hex).map(|run| (run, render::completion(object))),
            generated: object.annotation(marks::GENERATED).and_then(Generated::read),
            config: holder.annotation(marks::CONFIG).and_then(|text| text.parse().ok()),
            recreates: object.annotation(marks::ON_IMMUTABLE) == Some("Recreate"),
            earlier_content: object.annotation(marks::EARLIER_CONTENT).and_then(hex),
            taken_over: object.annotation(marks::TAKEN_OVER).is_some(),
        }
    }

    /// Puts those that fedsync writes into a body.
    pub fn write(&self, key: &ObjectKey, body: &mut Value) {
        let annotate = |holder: Option<&mut Value>, name: &str, text: Option<String>| {
            if let Some((holder, text)) = holder.filter(|holder| holder.is_object()).zip(text) {
                json_patch::merge(holder, &serde_json::json!({"metadata": {"annotations": {name: text}}}));
            }
        };
        annotate(Some(body), marks::HOOK_RUN, self.hook.map(|(run, _)| format!("{run:x}")));
        annotate(Some(body), marks::GENERATED, self.generated.map(|generated| generated.to_string()));
        annotate(Some(body), marks::EARLIER_CONTENT, self.earlier_content.map(|hash| format!("{hash:x}")));
        annotate(Some(body), marks::TAKEN_OVER, self.taken_over.then(|| "true".into()));
        let holder = body.pointer_mut(if rolls(key.kind()) { POD_TEMPLATE } else { "" });
        annotate(holder, marks::CONFIG, self.config.map(|time| time.to_string()));
    }

    /// Copies with higher ones are deleted first.
    pub fn removal_wave(&self, key: &ObjectKey) -> i32 {
        self.wave.unwrap_or(if Tier::of(key.kind()) == Tier::Foundation { i32::MIN } else { 0 })
    }
}

impl Generated {
    fn read(text: &str) -> Option<Self> {
        let mut fields = text.split('.');
        Some(Self { version: hex(fields.next()?)?, draw: hex(fields.next()?)?, is_anew: fields.next() == Some("anew") })
    }
}

impl fmt::Display for Generated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}.{:x}{}", self.version, self.draw, if self.is_anew { ".anew" } else { "" })
    }
}

/// Whether a change of such an object rolls the workloads that use it, under `restartOnChange`.
pub fn is_config(key: &ObjectKey) -> bool {
    key.kind().is("", "ConfigMap") || key.kind().is("", "Secret")
}

/// Whether writing `body` changes the data of the ConfigMap or Secret `live`. Keys that others added stay.
pub fn changes_data(body: &Value, live: &Value) -> bool {
    let managers = Managers::of(live);
    ["data", "binaryData"].into_iter().any(|map| {
        let entries = |object: &'_ Value| object[map].as_object().cloned().unwrap_or_default();
        let is_set = |key: &String| !body[map][key].is_null();
        entries(body).iter().any(|(key, value)| is_set(key) && live[map][key] != *value)
            || entries(live).keys().any(|key| !is_set(key) && managers.we_own(&[map, key]))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::GroupKind;

    #[test]
    fn marks_keep_their_stored_form_and_a_workload_s_goes_into_its_pod_template() {
        let key = ObjectKey::new(GroupKind::new("apps", "Deployment"), "shop", "web");
        let generated = Some(Generated { version: 171, draw: 205, is_anew: true });
        let config = "2027-01-01T08:00:00Z".parse().ok();
        let marks = Marks { hook: Some((255, HookProgress::Running)), generated, config, ..Marks::default() };
        let mut body = json!({"spec": {"template": {}}});
        marks.write(&key, &mut body);
        let expected = json!({
            "metadata": {"annotations": {"fedsync.io/hook-run": "ff", "fedsync.io/generated": "ab.cd.anew"}},
            "spec": {"template": {"metadata": {"annotations": {"fedsync.io/config": "2027-01-01T08:00:00Z"}}}},
        });
        assert_eq!((&body, Marks::read(&key, &body)), (&expected, marks));
    }

    #[test]
    fn only_data_that_the_write_sets_or_drops_is_a_change() {
        let ours = json!({"manager": "fedsync", "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}, "f:b": {}}}});
        let live = json!({"metadata": {"managedFields": [ours]}, "data": {"a": "1", "b": "2", "theirs": "3"}});
        for (data, changes) in [
            (json!({"a": "1", "b": "2"}), false),
            (json!({"a": "1", "b": "2", "c": null}), false),
            (json!({"a": "9", "b": "2"}), true),
            (json!({"a": "1"}), true),
            (json!({"a": "1", "b": "2", "c": "4"}), true),
        ] {
            assert_eq!(changes_data(&json!({"data": data}), &live), changes, "{data}");
        }
    }
}
