//! Turns kube's errors into refusals, leaving out what may hold a secret.

use std::time::Duration;

use crate::model::Refusal;

pub(super) fn timed_out(deadline: Duration) -> Refusal {
    Refusal::Transport(format!("no answer within {}s", deadline.as_secs()))
}

pub(super) fn refusal(error: kube::Error) -> Refusal {
    match error {
        // kube wraps a body that is no `Status` in one, which would pass for the API server's own words.
        kube::Error::Api(status) if status.reason == "Failed to parse error data" => {
            Refusal::Http { code: status.code, body: status.message.into(), retry_after: None }
        }
        kube::Error::Api(status) => {
            let seconds =
                status.details.as_ref().map(|details| details.retry_after_seconds).filter(|seconds| *seconds > 0);
            Refusal::Http {
                code: status.code,
                body: serde_json::to_vec(&status).unwrap_or_default().into(),
                retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
            }
        }
        // These errors quote a plugin's output, which may hold a token.
        kube::Error::Auth(_) => credentials_failed(),
        kube::Error::Service(error) if error.is::<kube::client::AuthError>() => credentials_failed(),
        kube::Error::Service(error) => Refusal::Transport(describe(&*error)),
        // This one quotes what it could not read, which may be a Secret.
        kube::Error::SerdeError(_) => Refusal::Transport("the reply could not be read".into()),
        other => Refusal::Transport(describe(&other)),
    }
}

fn credentials_failed() -> Refusal {
    Refusal::Credentials("the credentials could not be refreshed".into())
}

/// The innermost cause says the most: "Connection refused", "invalid peer certificate".
pub(super) fn describe(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
