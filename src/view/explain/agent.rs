//! The fix for an outage of a member with an agent, for which the host has no kubeconfig to correct.

use crate::{api::Reason, view::text::quoted};

pub const RETRY: &str = "yes, for ever: as soon as the agent reports that all is well";
/// To run against the member. The host does not know the agent's namespace.
pub const FIND_PODS: &str = "kubectl get pods --all-namespaces --selector=app.kubernetes.io/name=fedsync-agent";

/// `None` if the reason means the same with an agent as without.
pub fn fix(reason: Reason, member: &str, host_flags: &str) -> Option<Vec<String>> {
    let member = quoted(member);
    let join = format!("`fedsync join {member} --agent --member-context CONTEXT{host_flags}`");
    Some(match reason {
        Reason::Unreachable => vec![
            "check that the agent runs, and see in its log whether it reaches the host and its own API server".into(),
            format!("if the host refuses its token, as after a long outage, run {join}"),
        ],
        Reason::CredentialsUnavailable => vec![
            format!("run {join}, which lets both the daemon and the agent in"),
            "add --daemon-account or --daemon-user if the chart does not run the daemon".into(),
            "add --overwrite if the name is to pass to another cluster".into(),
        ],
        Reason::Unauthorized => {
            vec![format!("the member refuses the agent's ServiceAccount: run {join}, and restart the agent's pods")]
        }
        Reason::AgentRemains => vec![
            "let the member's former agent reach the host once more, so that it lets go".into(),
            format!(
                "or uninstall it, and run `fedsync unjoin {member} --only agent{host_flags}`, with --host-only if its cluster is gone"
            ),
        ],
        _ => return None,
    })
}
