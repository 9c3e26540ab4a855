//! For each reason: whether fedsync tries again, and the fix, as a command wherever there is one.
//!
//! Commands are built from what a member said, so every word of theirs is quoted for the shell.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, json};

use crate::{
    api::{Reason, marks},
    model::{Hash, UNIT, is_dns_subdomain, parse_quantity},
    plan::{CANNOT_ROLL_BACK, NO_HOTFIX},
    recovery::{Amounts, Denial, Quota},
    rules::HOOK_FAILED,
    view::text::quoted,
};

/// What fedsync needs on a kind that it writes.
const VERBS: &str = "get,list,watch,create,patch,delete";
/// What a member's observer role reads. Most users never federate these kinds.
const OBSERVED: [&str; 4] = ["namespaces", "resourcequotas", "customresourcedefinitions", "horizontalpodautoscalers"];

/// One thing that is wrong, with what is known around it.
pub struct Case<'a> {
    pub reason: Reason,
    pub message: &'a str,
    /// Empty if it concerns a source as a whole.
    pub member: &'a str,
    pub member_suspended: bool,
    /// Of the object that is held back.
    pub namespace: &'a str,
    /// How many objects the same cause holds back.
    pub held: u32,
    /// The deletions that are held are approved on the source, and not on the member.
    pub held_by_source: bool,
    /// The copy is written; it is its pods that are refused.
    pub written: bool,
    pub since: Option<Timestamp>,
    /// The source's own.
    pub revision: &'a str,
    /// The source has another revision, which was stable.
    pub has_stable: bool,
    /// What a fedsync command takes to name the source or member.
    pub target: &'a str,
    pub host_flags: &'a str,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub reason: Reason,
    /// The object, or the scope of a blocker.
    pub subject: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub holds: String,
    pub message: String,
    pub since: Option<Timestamp>,
    pub retry: &'static str,
    pub fix: Vec<String>,
    /// To run against the member.
    pub member_commands: Vec<String>,
    /// To run against the host.
    pub host_commands: Vec<String>,
}

/// Members that fail alike are shown together, though they began moments apart.
impl PartialEq for Finding {
    fn eq(&self, other: &Self) -> bool {
        let minute = |finding: &Self| finding.since.map(|since| since.as_second() / 60);
        (self.reason, &self.subject, &self.message, &self.fix, &self.member_commands, &self.host_commands, minute(self))
            == (
                other.reason,
                &other.subject,
                &other.message,
                &other.fix,
                &other.member_commands,
                &other.host_commands,
                minute(other),
            )
    }
}

impl<'a> Case<'a> {
    pub fn new(reason: Reason, message: &'a str) -> Self {
        Self {
            reason,
            message,
            member: "",
            member_suspended: false,
            namespace: "",
            held: 1,
            held_by_source: false,
            written: false,
            since: None,
            revision: "",
            has_stable: false,
            target: "",
            host_flags: "",
        }
    }

    pub fn finding(&self) -> Finding {
        let (retry, fix) = general(self.reason);
        let mut finding = Finding {
            reason: self.reason,
            subject: String::new(),
            holds: String::new(),
            message: self.message.into(),
            since: self.since,
            retry,
            fix: vec![fix.into()],
            member_commands: Vec::new(),
            host_commands: Vec::new(),
        };
        let member = quoted(&format!("mc/{}", self.member));
        let mut suggest = |verb: &str, target: &str| {
            finding.host_commands.push(format!("fedsync {verb} {target}{}", self.host_flags))
        };
        match self.reason {
            _ if self.message.starts_with(CANNOT_ROLL_BACK) || self.message.starts_with(marks::ROLLBACK) => {
                suggest("history", self.target);
                suggest("rollback --cancel", self.target);
                finding.fix = vec![
                    "roll back to another revision, or take the request back; nothing is shipped meanwhile".into(),
                ];
            }
            Reason::RolloutFailed if self.has_stable => suggest("rollback", self.target),
            Reason::RolledBack => {
                suggest("history", self.target);
                suggest("rollback --cancel", self.target);
            }
            Reason::Frozen => {
                if self.message.contains(", by hand") {
                    suggest("thaw", &member);
                }
                finding.fix.push(if self.message.ends_with(NO_HOTFIX) {
                    "or have an administrator set allowHotfix in the namespace's tenancy rule".into()
                } else {
                    format!("for a hotfix, annotate the source {}={}", marks::IGNORE_FREEZE, self.revision)
                });
            }
            Reason::QuotaExceeded => self.quota(&mut finding),
            Reason::Forbidden => self.rights(&mut finding),
            Reason::KindNotServed if self.message.contains("the host has not established") => {
                finding.fix = vec!["wait; if it lasts, see the conditions of the kind's CRD on the host".into()];
            }
            Reason::KindNotServed if self.is_on_host() => {
                finding.fix = vec![
                    "check the spelling of apiVersion and kind; if they are right, install the kind's CRD on the host"
                        .into(),
                ];
            }
            Reason::NamespaceMissing if is_dns_subdomain(self.namespace) => {
                finding.member_commands.push(format!("kubectl create namespace {}", self.namespace));
            }
            Reason::DependencyMissing if self.message.starts_with("dependsOn") => {
                finding.retry = general(Reason::DependencyNotReady).0;
                finding.fix = vec![
                    "create the source that the message names and place it on this member too, or correct `dependsOn`"
                        .into(),
                ];
            }
            Reason::Unreachable if self.message.contains("it keeps going down") && !self.member.is_empty() => {
                suggest("retry", &member)
            }
            Reason::NotReady if self.message.contains(HOOK_FAILED) => {
                finding.retry = "no: not until the source or its content changes, or `fedsync retry` asks for it";
                finding.fix = vec!["read the logs of the hook's pods in the member, and correct the cause".into()];
                suggest("retry", self.target)
            }
            Reason::ApprovalPending => suggest("approve", self.target),
            Reason::DeletesHeld if self.held_by_source => suggest("approve-deletes", self.target),
            Reason::DeletesHeld if !self.member.is_empty() => suggest("approve-deletes", &member),
            Reason::Suspended if self.member_suspended => suggest("resume", &member),
            Reason::Suspended if !self.message.contains(marks::SUSPEND) => suggest("resume", self.target),
            _ => {}
        }
        finding
    }

    /// Whether it is the host that refuses, as it may for a template.
    fn is_on_host(&self) -> bool {
        ["the host does not serve", " on the host: "].iter().any(|words| self.message.contains(words))
    }

    /// Granting only the verb that was refused would lead to the next refusal, unless no other is used.
    fn verbs<'d>(&self, denial: &Denial<'d>) -> &'d str {
        match (denial.verb, denial.resource) {
            ("create", "namespaces") => "create",
            ("list" | "watch", _) if self.is_on_host() => "list,watch",
            ("get" | "list" | "watch", resource) if OBSERVED.contains(&resource) => "get,list,watch",
            (verb, _) if VERBS.split(',').any(|needed| needed == verb) => VERBS,
            (verb, _) => verb,
        }
    }

    fn quota(&self, finding: &mut Finding) {
        if self.written {
            finding.retry = "not by fedsync: the copy is written, and the member's controller retries its pods";
        }
        let Some(quota) = Quota::read(self.message) else { return };
        if !quota.is_counted {
            finding.fix = vec![
                "wait: the member has not yet counted this kind for the quota, which can take five minutes".into(),
            ];
        }
        let (mut lines, mut hard) = (Vec::new(), Map::new());
        for amounts in &quota.amounts {
            let Some((short, needed)) = shortage(amounts, self.held) else { continue };
            let Amounts { resource, requested, used, limit } = amounts;
            let wanted = match self.held {
                _ if self.written => format!("each further pod asks for {requested}"),
                0 | 1 => format!("{requested} more wanted"),
                held => format!("{held} objects wait, counted at {requested} each"),
            };
            let name = format!("{}/{}", self.namespace, quota.name);
            lines.push(format!("quota {name} is short of {short} {resource} (limit {limit}, used {used}, {wanted})"));
            hard.insert(resource.to_string(), needed.into());
        }
        if !hard.is_empty() {
            lines.push("raise it, or delete something that it counts".into());
            // The server words both refusals alike.
            lines.push(
                "if the namespace has no such quota, it is a ClusterResourceQuota: raise its spec.quota.hard".into(),
            );
            finding.fix = lines;
            let (namespace, patch) = (quoted(self.namespace), quoted(&json!({"spec": {"hard": hard}}).to_string()));
            let command = format!(
                "kubectl --namespace={namespace} patch resourcequota {} --type=merge -p {patch}",
                quoted(quota.name)
            );
            finding.member_commands.push(command);
        }
    }

    fn rights(&self, finding: &mut Finding) {
        let denial = Denial::read(self.message).or_else(|| Denial::read_escalation(self.message, self.namespace));
        // A command for a user that is not named as it is would bind the wrong one.
        let Some(denial) = denial.filter(|denial| !denial.user.is_empty() && !denial.user.contains('\\')) else {
            return;
        };
        let (Denial { user, verb, namespace, .. }, resources) = (&denial, denial.resources());
        let verbs = self.verbs(&denial);
        let (kind, flag, place) = match *namespace {
            "" => ("clusterrole", String::new(), "across the cluster".into()),
            namespace => ("role", format!(" --namespace={}", quoted(namespace)), format!("in namespace {namespace}")),
        };
        finding.fix = vec![format!("{user} needs {} on {resources} {place}", verbs.replace(',', ", "))];
        let mut only = String::new();
        match *verb {
            "escalate" | "bind" => finding
                .fix
                .push("that lets it grant any right there; or give it the rights that the message lists".into()),
            "impersonate" => match refused_name(self.message) {
                Some(name) => only = format!(" --resource-name={}", quoted(name)),
                None => return,
            },
            _ => {}
        }
        let stem: String = denial.resource.chars().filter(char::is_ascii_lowercase).take(40).collect();
        let name = format!("fedsync-{stem}-{}", Hash::of_parts([*user, verbs, &resources, &only]).short());
        let subject = match user.strip_prefix("system:serviceaccount:") {
            Some(account) => format!("--serviceaccount={}", quoted(account)),
            None => format!("--user={}", quoted(user)),
        };
        let commands = [
            format!(
                "kubectl{flag} create {kind} {name} --verb={} --resource={}{only}",
                quoted(verbs),
                quoted(&resources)
            ),
            format!("kubectl{flag} create {kind}binding {name} --{kind}={name} {subject}"),
        ];
        if self.is_on_host() {
            finding.host_commands.extend(commands.map(|command| command + self.host_flags));
        } else {
            finding.member_commands.extend(commands);
        }
    }
}

/// The name in `serviceaccounts "tenant" is forbidden: ...`.
fn refused_name(message: &str) -> Option<&str> {
    Some(message.split_once("\" is forbidden")?.0.rsplit_once('"')?.1)
}

/// How much is missing for `objects` such requests, and the limit that would be enough.
fn shortage(amounts: &Amounts, objects: u32) -> Option<(String, String)> {
    let [requested, used, limit] = [amounts.requested, amounts.used, amounts.limit].map(parse_quantity);
    let needed = requested?.checked_mul(objects.max(1).into())?.checked_add(used?)?;
    let short = needed.checked_sub(limit?).filter(|short| *short > 0)?;
    let binary = [amounts.requested, amounts.limit].iter().any(|amount| amount.ends_with('i'));
    Some((quantity(short, binary), quantity(needed, binary)))
}

fn quantity(amount: i128, binary: bool) -> String {
    if amount % UNIT != 0 {
        return format!("{}m", amount.unsigned_abs().div_ceil(1_000_000));
    }
    let (mut number, mut suffix) = (amount / UNIT, "");
    for larger in ["Ki", "Mi", "Gi", "Ti", "Pi"] {
        if !binary || number % 1024 != 0 {
            break;
        }
        (number, suffix) = (number / 1024, larger);
    }
    format!("{number}{suffix}")
}

/// Whether it is retried, and what to do when the message gives nothing more exact to go on.
fn general(reason: Reason) -> (&'static str, &'static str) {
    use Reason::*;
    const BACKOFF: &str = "yes, for ever, with backoff";
    const WATCHED: &str = "none is needed: fedsync goes on as soon as this changes";
    const TERMINAL: &str = "no: not until the source or the live object changes, or `fedsync retry` asks for it";
    const INPUTS: &str = "no: not until the source, or something that it is made from, changes";
    const PROBED: &str = "yes, for ever: as soon as the member answers, or its credentials change";
    match reason {
        QuotaExceeded => {
            ("yes, for ever: as soon as the quota has room", "raise the quota, or delete something that it counts")
        }
        Forbidden => (
            "yes, for ever: as soon as the right is granted",
            "grant fedsync's identity in the member the right that the message names",
        ),
        NamespaceMissing => (
            "yes, for ever: as soon as the namespace exists",
            "create the namespace in the member, or set `createNamespace: true`",
        ),
        NamespaceTerminating => (
            "yes, for ever: as soon as the namespace changes",
            "let the namespace finish terminating (its status.conditions say what holds it), then create it again",
        ),
        KindNotServed => (
            "yes, for ever: as soon as the kind is served",
            "check the spelling of apiVersion and kind; if they are right, install the kind's CRD in the member, or use a version that it serves",
        ),
        WebhookUnavailable => (BACKOFF, "repair or remove the member's admission webhook that the message names"),
        PolicyDenied => (
            BACKOFF,
            "change the object so that the policy admits it (an override can do so for one member), or change the policy",
        ),
        DependencyMissing => (BACKOFF, "create what the message names, or correct the reference to it"),
        AddressInUse => {
            (BACKOFF, "free the address or port in the member, choose another, or leave it out to have one allocated")
        }
        NotOwned => (
            "yes, for ever; the object is left untouched meanwhile",
            "if no source owns the object, set `adopt: true` to take it over; otherwise remove it from its owner, whose status says if it is held there, or use another name",
        ),
        Terminating => (
            "yes, for ever: as soon as the old object is gone",
            "see which finalizers hold the old object in the member",
        ),
        Conflict => (BACKOFF, "stop the other writer, or list the contested field under `createOnly`"),
        Unreachable => (
            PROBED,
            "check the member's API server, the network to it, and the address and certificate in its kubeconfig",
        ),
        Unauthorized => {
            (PROBED, "renew the member's credentials (`fedsync join` does so); they are picked up with no restart")
        }
        CredentialsUnavailable => (PROBED, "restore the kubeconfig or Secret that the member's config entry names"),
        Throttled => (
            "yes, for ever, after the delay that the member asks for",
            "lower the member's `qps` in the config file, or give fedsync a higher API priority there",
        ),
        ServerError | Unknown => (BACKOFF, "look into the log of the member's API server"),
        Invalid => {
            (TERMINAL, "correct the field that the message names; `fedsync diff -f FILE --config FILE` tries it first")
        }
        Immutable => (
            TERMINAL,
            "revert the field, or use another name; if the message calls it immutable, the annotation `fedsync.io/on-immutable: Recreate` also does it, on the manifest or, for a chart, by an override",
        ),
        TooLarge => (
            TERMINAL,
            "make what the message names smaller, or split it; if it names fedsync's memory limit, raising that does it too",
        ),
        RenderFailed => {
            (INPUTS, "correct what the message names; `fedsync render -f FILE --config FILE` shows the result")
        }
        NotAllowed => (
            INPUTS,
            "keep to the source's namespace and the config file's `tenancy`, or use a ClusterFederatedResource",
        ),
        UnknownCluster => (WATCHED, "register the cluster (`fedsync join`), or take its name out of the placement"),
        DuplicateCluster => (WATCHED, "remove one of the two config entries that lead to the same cluster"),
        NoClusters => (
            WATCHED,
            "correct the placement, or the members' labels in the config file; `clusters: []` says that none is meant",
        ),
        TemplateMissing => (
            WATCHED,
            "create it on the host, or give a Secret the label fedsync.io/export=true; an entry of `from` may also be `optional`",
        ),
        ContentUnavailable => (
            "yes, for ever: with backoff, and as soon as a host object that it names changes",
            "restore or correct what the message names; the copies stay as they are meanwhile",
        ),
        DefinitionInvalid => (INPUTS, "correct the definition; `fedsync validate FILE` checks it first"),
        DependencyCycle => (INPUTS, "remove one of the `dependsOn` entries that the message lists"),
        DeletesHeld => (WATCHED, "approve the deletions, or undo the change that caused them"),
        NotReady => (WATCHED, "the copy is written; look at its events and pods in the member"),
        InputsPending => (WATCHED, "wait, or see why what the message names is missing or not ready in the member"),
        DependencyNotReady => (WATCHED, "run `fedsync explain` on the source that the message names"),
        DependentsRemain => {
            (WATCHED, "remove the sources that depend on it from the member first, or their `dependsOn` entries")
        }
        RolloutPending => (WATCHED, "wait for the stage in progress; if it is stuck, fix or revert the change"),
        ApprovalPending => (WATCHED, "check the earlier stages, then approve this one"),
        RolloutFailed => (
            "no: later stages wait until the failed members recover, or until the next revision",
            "fix the change, or roll it back",
        ),
        RolledBack => (
            "no: members stay at the earlier revision until the next one",
            "fix the change and apply it; or end the rollback, which ships the same revision again",
        ),
        Frozen => (WATCHED, "wait for the freeze to end"),
        Suspended => (WATCHED, "resume it when the reason for the suspension has passed"),
    }
}
