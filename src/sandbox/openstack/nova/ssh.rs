//! OpenSSH public keys: just enough to check, fingerprint and generate them as Nova does.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa;
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

use crate::ssh::fields;

#[derive(Clone)]
pub struct KeyPair {
    pub public_key: String,
    pub private_key: String,
}

pub fn generate() -> Option<KeyPair> {
    let key = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).ok()?;
    let exponent = key.public_key().exponent();
    let modulus = key.public_key().modulus();
    // SSH integers are signed, and a modulus has its top bit set.
    let modulus = [&[0], modulus.big_endian_without_leading_zero()].concat();
    let mut blob = Vec::new();
    for field in [b"ssh-rsa", exponent.big_endian_without_leading_zero(), &modulus] {
        blob.extend(u32::try_from(field.len()).ok()?.to_be_bytes());
        blob.extend(field);
    }
    let pkcs8 = key.as_der().ok()?;
    let lines = pkcs8.as_ref().chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
    let lines: String = lines.collect();
    Some(KeyPair {
        public_key: format!("ssh-rsa {}", BASE64_STANDARD.encode(blob)),
        private_key: format!("-----BEGIN PRIVATE KEY-----\n{lines}-----END PRIVATE KEY-----\n"),
    })
}

/// `None` unless `public_key` is well formed and of a type that Nova knows.
pub fn fingerprint(public_key: &str) -> Option<String> {
    let (algorithm, rest) = public_key.split_once(' ')?;
    let blob = BASE64_STANDARD.decode(rest.split_whitespace().next()?).ok()?;
    let fields = fields(&blob)?;
    let (named, parameters) = fields.split_first()?;
    let is_complete = match (algorithm, parameters) {
        ("ssh-ed25519", [point]) => point.len() == 32,
        ("ssh-rsa", [_, _]) | ("ssh-dss", [_, _, _, _]) => true,
        (_, [_, _]) => algorithm.starts_with("ecdsa-sha2-nistp"),
        _ => false,
    };
    let octets: Vec<_> = Md5::digest(&blob).iter().map(|octet| format!("{octet:02x}")).collect();
    (is_complete && *named == algorithm.as_bytes()).then(|| octets.join(":"))
}
