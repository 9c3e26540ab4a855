//! Names of labels, annotations and the finalizer. They are stored in clusters, so they never change.

/// The field manager of every write.
pub const FIELD_MANAGER: &str = "fedsync";
/// On a source or a definition: its copies are cleaned up before it goes.
pub const FINALIZER: &str = "fedsync.io/cleanup";

/// Label on the leader's Lease, by which `status` and the page find it.
pub const LEADER: &str = "fedsync.io/leader";

/// Label on a copy: the federation that wrote it.
pub const FEDERATION: &str = "fedsync.io/federation";
/// Annotation on a copy: its source, by name.
pub const OWNER: &str = "fedsync.io/owner";
/// Annotation on a copy: its identity, its content's hash, and its owner's UID and generation.
pub const STAMP: &str = "fedsync.io/stamp";
/// Annotation on an orphaned object: `<federation>/<owner>`, which may take it back.
pub const ORPHANED_FROM: &str = "fedsync.io/orphaned-from";
/// Annotation on a hook's Job or Pod: the run that it belongs to.
pub const HOOK_RUN: &str = "fedsync.io/hook-run";
/// Annotation on a copy with random values: which rendering of its chart they are from.
pub const GENERATED: &str = "fedsync.io/generated";
/// Annotation on a ConfigMap or a Secret: when an edit last changed its data. In a pod template: the latest such time
/// among those that the pods use.
pub const CONFIG: &str = "fedsync.io/config";
/// Annotation on a copy with `on-immutable`: a fingerprint of the content that it had before it said so.
pub const EARLIER_CONTENT: &str = "fedsync.io/earlier-content";
/// Annotation on a copy that its source did not create: it was adopted, or handed over.
pub const TAKEN_OVER: &str = "fedsync.io/taken-over";

/// Annotation on a source: the members that may hold its copies, separated by commas.
pub const MEMBERS: &str = "fedsync.io/members";
/// Annotation on a source: the kinds of which it may have copies, as in `ConfigMap,Deployment.apps`.
pub const KINDS: &str = "fedsync.io/kinds";
/// Annotation on a source: those that it depends on, each written like [`OWNER`], separated by commas.
pub const DEPENDS_ON: &str = "fedsync.io/depends-on";
/// Label of every member: its name.
pub const CLUSTER: &str = "fedsync.io/cluster";
/// Label on a host Secret with a kubeconfig: the name under which a `secrets` inventory registers it.
pub const MEMBER: &str = "fedsync.io/member";
/// Annotation on such a Secret, just before `unjoin` deletes it: the member leaves at once.
pub const UNJOINED: &str = "fedsync.io/unjoined";
/// Annotation on a Secret that `join` made on the host: the UID of `kube-system` in the cluster that it is for.
pub const JOINED_CLUSTER: &str = "fedsync.io/joined-cluster";
/// Annotation on a member: the id from `status.agent`. That agent is gone, and nothing waits for it to let go.
pub const AGENT_REMOVED: &str = "fedsync.io/agent-removed";
/// Extension of a kubeconfig's user, with a `ttl`: its token is a bound one, which fedsync renews.
pub const RENEW_TOKEN: &str = "fedsync.io/renew-token";
/// Label on a host Secret: `"true"` lets it be a template.
pub const EXPORT: &str = "fedsync.io/export";

/// Annotation on a manifest: `Delete` or `Orphan`.
pub const DELETION_POLICY: &str = "fedsync.io/deletion-policy";
/// Annotation on a manifest: `Recreate`.
pub const ON_IMMUTABLE: &str = "fedsync.io/on-immutable";
/// Annotation on a manifest: an integer. It is written once the waves below that are healthy.
pub const WAVE: &str = "fedsync.io/wave";
/// Annotation on a definition: `"true"` accepts a schema change that breaks stored instances.
pub const ALLOW_BREAKING_CHANGES: &str = "fedsync.io/allow-breaking-changes";
/// Annotation on a generated CRD: the name of its definition.
pub const DEFINITION: &str = "fedsync.io/definition";
/// Annotation on a generated CRD: the hash of what was last applied.
pub const CRD_HASH: &str = "fedsync.io/crd-hash";

/// Annotation on a source or a member: any new value retries everything at once.
pub const RETRY: &str = "fedsync.io/retry";
/// Annotation on a member or a copy: `"true"` stops writes to it.
pub const SUSPEND: &str = "fedsync.io/suspend";
/// Annotation on a member: `"true"` takes it out of every placement.
pub const DRAIN: &str = "fedsync.io/drain";
/// Annotation on a source: `<stage>@<revision>`.
pub const APPROVE: &str = "fedsync.io/approve";
/// Annotation on a member or a source: the id from its `status.heldDeletes`.
pub const APPROVE_DELETES: &str = "fedsync.io/approve-deletes";
/// Annotation on a member: the id from `status.strays`.
pub const PRUNE: &str = "fedsync.io/prune";
/// Annotation on a source: what people call its revision.
pub const VERSION: &str = "fedsync.io/version";
/// Annotation on a source: `<to>@<from>`.
pub const ROLLBACK: &str = "fedsync.io/rollback";
/// Annotation on a source: a revision that frozen members get too.
pub const IGNORE_FREEZE: &str = "fedsync.io/ignore-freeze";
/// Annotation on a member: when its freeze ends, in RFC 3339.
pub const FREEZE_UNTIL: &str = "fedsync.io/freeze-until";
/// Annotation on a member: why it is frozen.
pub const FREEZE_NOTE: &str = "fedsync.io/freeze-note";

/// Label on a role or a binding that `fedsync rbac` printed: the source that it is for.
pub const RIGHTS_OF: &str = "fedsync.io/rights-of";
/// Label on a Secret that holds a stored revision: the federation that wrote it.
pub const REVISION_OF: &str = "fedsync.io/revision-of";

/// All annotations that fedsync reads or writes.
pub const ANNOTATIONS: [&str; 30] = [
    OWNER,
    STAMP,
    ORPHANED_FROM,
    HOOK_RUN,
    GENERATED,
    CONFIG,
    WAVE,
    MEMBERS,
    KINDS,
    DEPENDS_ON,
    DELETION_POLICY,
    ON_IMMUTABLE,
    ALLOW_BREAKING_CHANGES,
    DEFINITION,
    CRD_HASH,
    RETRY,
    SUSPEND,
    APPROVE,
    APPROVE_DELETES,
    PRUNE,
    EARLIER_CONTENT,
    TAKEN_OVER,
    VERSION,
    ROLLBACK,
    IGNORE_FREEZE,
    FREEZE_UNTIL,
    FREEZE_NOTE,
    DRAIN,
    UNJOINED,
    AGENT_REMOVED,
];

/// Whether a label or annotation is fedsync's or kubectl's, and so no input of an instance's expressions.
pub fn is_bookkeeping(key: &str) -> bool {
    key.starts_with("fedsync.io/") || key.starts_with("kubectl.kubernetes.io/")
}
