//! Turns the errors of a request into refusals, leaving out what may hold a secret.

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

pub(super) fn refusal(error: tower::BoxError) -> Refusal {
    // These errors may quote a token.
    if error.is::<kube::client::AuthError>() || matches!(error.downcast_ref(), Some(kube::Error::Auth(_))) {
        return Refusal::Credentials("the credentials could not be refreshed".into());
    }
    Refusal::Transport(describe(&*error))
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
