//! For each reason: whether fedsync tries again, and the fix in general.

use crate::api::Reason;

/// Whether it is retried, and what to do when the message gives nothing more exact to go on.
pub fn general(reason: Reason) -> (&'static str, &'static str) {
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
        CredentialsUnavailable => (PROBED, "restore the kubeconfig or Secret that the message names"),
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
        DuplicateCluster => (WATCHED, "remove one of the two entries that lead to the same cluster"),
        AgentRemains => (
            WATCHED,
            "let the member's former agent reach the host once more, or remove it with `fedsync unjoin --only agent`",
        ),
        VersionSkew => {
            (WATCHED, "upgrade the older of the agent and the host, until they are at most one release apart")
        }
        NoClusters => {
            (WATCHED, "correct the placement, or the members' labels; `clusters: []` says that none is meant")
        }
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

/// For a tenant, in place of a fix that takes the fleet's credentials. `None` if the general one does not.
pub fn for_tenant(reason: Reason) -> Option<&'static str> {
    use Reason::*;
    Some(match reason {
        Invalid => "correct the field that the message names",
        RenderFailed => "correct what the message names",
        UnknownCluster => "correct the name in the placement, or ask the fleet's operators to register the cluster",
        NotAllowed => "keep to the source's namespace, and to the members that the fleet's operators let it reach",
        NoClusters => "correct the placement; the fleet's operators know the members' labels",
        DependencyNotReady => {
            "wait for the source that the message names; if it is not yours, ask the fleet's operators"
        }
        NotReady => "the copy is written; its events and pods in the member say why it is not healthy",
        Unreachable
        | Unauthorized
        | CredentialsUnavailable
        | Throttled
        | ServerError
        | Unknown
        | DuplicateCluster
        | AgentRemains
        | VersionSkew
        | WebhookUnavailable
        | DefinitionInvalid => "this is for the fleet's operators to fix; tell them",
        _ => return None,
    })
}
