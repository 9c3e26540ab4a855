//! Turns kube's errors into refusals, leaving out what may hold a secret.

use crate::model::Refusal;

/// What kubectl accepts of a server and the TLS library does not, by that library's name for it.
const CURES: [(&str, &str); 5] = [
    ("UnknownIssuer", "certificate-authority must be the authority that signed the server's certificate"),
    (
        "CaUsedAsEndEntity",
        "the server's own certificate is marked as an authority; give the server one with CA:FALSE, which may be self-signed",
    ),
    ("UnsupportedCertVersion", "the server's certificate is X.509 version 1; give the server one of version 3"),
    ("UnsupportedSignatureAlgorithm", KEY_TYPES),
    ("HandshakeFailure", KEY_TYPES),
];
const KEY_TYPES: &str = "the keys of the server and of its authority must be P-256, P-384, Ed25519 or RSA, not P-521";

pub(super) fn refusal(error: kube::Error) -> Refusal {
    match error {
        // These errors may quote a token.
        kube::Error::Auth(_) => credentials_failed(),
        kube::Error::Service(error) if error.is::<kube::client::AuthError>() => credentials_failed(),
        kube::Error::Service(error) => Refusal::Transport(describe(&*error)),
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
    let text = error.to_string();
    if text.contains("close_notify") {
        return "the connection was cut".into();
    }
    CURES.iter().find(|(name, _)| text.contains(name)).map(|(_, cure)| format!("{text}: {cure}")).unwrap_or(text)
}
