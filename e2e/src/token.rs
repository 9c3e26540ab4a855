//! Reads a ServiceAccount's token, and gives one a shorter life than an API server would.

use base64::prelude::*;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair},
};
use serde_json::{Value, json};

use crate::cluster::SIGNING_KEY;

/// What a token says.
pub fn claims(token: &str) -> Value {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).expect("a JWT")).expect("base64");
    serde_json::from_slice(&payload).expect("JSON")
}

/// The token as if it had been issued `age` seconds ago for `life` seconds, signed with the key of the harness's clusters.
pub fn aged(token: &str, age: i64, life: i64) -> String {
    let issued = jiff::Timestamp::now().as_second() - age;
    let claims = crate::merged(claims(token), json!({"iat": issued, "nbf": issued, "exp": issued + life}));
    let header = token.split('.').next().unwrap_or_default();
    let (signed, random) =
        (format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())), SystemRandom::new());
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P384_SHA384_FIXED_SIGNING, SIGNING_KEY.serialized_der(), &random);
    let signature = key.expect("a P-384 key").sign(&random, signed.as_bytes()).expect("it can sign");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}
