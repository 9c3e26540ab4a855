//! The fix for one thing that is wrong, as a command wherever there is one.
//!
//! Commands are built from what a member said, so every word of theirs is quoted for the shell.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    agent,
    finding::{Finding, Raise, Remedy},
    general::{for_tenant, general},
};
use crate::{
    api::{Reason, marks},
    model::{Hash, UNIT, is_dns_subdomain, parse_quantity},
    plan::{CANNOT_ROLL_BACK, ENTRY_VANISHED, INVENTORY_UNKNOWN, NO_HOTFIX},
    recovery::{Amounts, CANNOT_KEEP_ORDERS, Denial, Quota, WRITE_ORDERS, is_of_host},
    rules::HOOK_FAILED,
    view::{
        Audience, Severity,
        text::quoted,
        troubles::{GIVEN_UP, scope},
    },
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
    pub has_agent: bool,
    /// As a status names it; empty if it is not about one.
    pub object: &'a str,
    /// Of the object that is held back.
    pub namespace: &'a str,
    /// That namespace is known to exist, or is not to be made by hand.
    pub leaves_namespace: bool,
    /// How many objects the same cause holds back.
    pub held: u32,
    /// The deletions that are held are approved on the source, and not on the member.
    pub held_by_source: bool,
    /// The copy is written; it is its pods that are refused.
    pub written: bool,
    pub given_up: bool,
    pub since: Option<Timestamp>,
    /// The source's own.
    pub revision: &'a str,
    /// The source has another revision, which was stable.
    pub has_stable: bool,
    /// What `fedsync rbac` takes to name the sources that are held back; empty if none is known.
    pub sources: &'a [String],
    /// What a fedsync command takes to name the source or member.
    pub target: &'a str,
    pub host_flags: &'a str,
    pub audience: Audience,
}

impl<'a> Case<'a> {
    pub fn new(reason: Reason, message: &'a str) -> Self {
        Self {
            reason,
            message,
            member: "",
            member_suspended: false,
            has_agent: false,
            object: "",
            namespace: "",
            leaves_namespace: false,
            held: 1,
            held_by_source: false,
            written: false,
            given_up: false,
            since: None,
            revision: "",
            has_stable: false,
            sources: &[],
            target: "",
            host_flags: "",
            audience: Audience::Operator,
        }
    }

    pub fn finding(&self) -> Finding {
        let (retry, fix) = general(self.reason);
        let fix = for_tenant(self.reason).filter(|_| self.audience == Audience::Tenant).unwrap_or(fix);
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
            severity: if self.given_up { Severity::Blocked } else { Severity::of_reason(self.reason) },
            scope: if self.given_up { GIVEN_UP.into() } else { scope(self.reason, self.message, self.namespace) },
            remedy: None,
        };
        if let Some(fix) = agent::fix(self.reason, self.member, self.host_flags).filter(|_| self.has_agent) {
            finding.fix = fix;
            if self.reason != Reason::AgentRemains {
                finding.retry = agent::RETRY;
            }
            finding.member_commands.extend((self.reason == Reason::Unreachable).then(|| agent::FIND_PODS.into()));
        }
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
            // The advice for a copy would name the wrong namespace, and grant the wrong rights.
            _ if self.message.starts_with(CANNOT_KEEP_ORDERS) => {
                finding.fix = vec![
                    "let the agent write Secrets in its own namespace: join again, or raise the quota there".into(),
                ];
            }
            _ if self.message.contains(WRITE_ORDERS) => {
                finding.fix = vec![
                    "let fedsync write Secrets in that namespace of the host: join again, or raise the quota there"
                        .into(),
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
            Reason::Unreachable if self.message.starts_with(ENTRY_VANISHED) && self.audience == Audience::Operator => {
                finding.fix = vec!["put the entry back into its inventory or, if it is meant to go, wait".into()];
            }
            Reason::Unreachable | Reason::UnknownCluster if self.message.contains(INVENTORY_UNKNOWN) => {
                finding.fix = vec!["let fedsync list the inventory; `fedsync status` says why it cannot".into()];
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
            Reason::NamespaceMissing if self.leaves_namespace => {
                finding.fix = vec!["none of its own: it is written once the namespace is there".into()];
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
            Reason::NotReady if self.given_up => {
                finding.retry = "no: the copy is written, and its controller has given up";
                finding.fix =
                    vec!["see why in its events and pods; then fix the source, or the cause in the member".into()];
                finding.member_commands.extend(self.look("describe", ""));
            }
            Reason::NotReady => finding.member_commands.extend(self.look("describe", "")),
            Reason::Terminating => {
                finding.member_commands.extend(self.look("get", " -o 'jsonpath={.metadata.finalizers}'"))
            }
            Reason::ApprovalPending => suggest("approve", self.target),
            Reason::DeletesHeld if self.held_by_source => suggest("approve-deletes", self.target),
            Reason::DeletesHeld if !self.member.is_empty() => suggest("approve-deletes", &member),
            Reason::Suspended if self.member_suspended || self.message == "the member is suspended" => {
                suggest("resume", &member)
            }
            Reason::Suspended if !self.message.contains(marks::SUSPEND) => suggest("resume", self.target),
            _ => {}
        }
        if self.audience == Audience::Tenant {
            self.hand_over(&mut finding);
        }
        finding
    }

    /// A command that only reads the object.
    fn look(&self, verb: &str, flags: &str) -> Option<String> {
        let (kind, name) = (self.object.split_once('/')?.0, self.object.rsplit('/').next()?);
        let place =
            if self.namespace.is_empty() { String::new() } else { format!(" --namespace={}", quoted(self.namespace)) };
        Some(format!("kubectl{place} {verb} {}{flags}", quoted(&format!("{}/{name}", kind.to_lowercase()))))
    }

    /// Leaves a tenant only the commands that are about their own source.
    fn hand_over(&self, finding: &mut Finding) {
        let all = finding.member_commands.len() + finding.host_commands.len();
        let own = format!(" {}{}", self.target, self.host_flags);
        finding.host_commands.retain(|command| command.starts_with("fedsync ") && command.ends_with(&own));
        (finding.member_commands, finding.remedy) = Default::default();
        if finding.host_commands.len() < all {
            finding.fix.push(
                "for what takes the fleet's credentials, ask its operators; `explain` gives them the commands".into(),
            );
        }
    }

    /// Whether it is the host that refuses, as it may for a template.
    fn is_on_host(&self) -> bool {
        is_of_host(self.message) || self.message.contains("the host does not serve")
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
        let (mut lines, mut hard) = (Vec::new(), BTreeMap::new());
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
            hard.insert(resource.to_string(), needed);
        }
        if !hard.is_empty() {
            lines.push("raise it, or delete something that it counts".into());
            // The server words both refusals alike.
            lines.push(
                "if the namespace has no such quota, it is a ClusterResourceQuota: raise its spec.quota.hard".into(),
            );
            finding.fix = lines;
            let raise = Raise { namespace: self.namespace.into(), name: quota.name.into(), hard };
            finding.member_commands.push(raise.command());
            finding.remedy = Some(Remedy::Raise(raise));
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
            let home = if self.sources.is_empty() { namespace } else { self.namespace };
            let namespace = (!self.leaves_namespace && is_dns_subdomain(home)).then(|| home.into());
            finding.remedy = Some(Remedy::Grant { namespace, sources: self.sources.into() });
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
