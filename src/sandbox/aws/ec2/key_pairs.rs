//! Key pairs, which are imported from OpenSSH's format. EC2 takes RSA and ED25519 keys.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::describe::shown;
use super::kinds::KEY_PAIR;
use super::validation::invalid_value;
use super::{Region, UNSHOWN, tags};
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::{Fields, now, overlay, pick};
use crate::ssh;

impl Region {
    pub(super) fn import_key_pair(&mut self, form: &Form) -> Outcome {
        let name = form.required("KeyName")?;
        if name.len() > 255 || !name.is_ascii() {
            return Err(invalid_value("A key name has at most 255 ASCII characters."));
        }
        let unreadable = || bad_request("InvalidKey.Format", "Key is not in valid OpenSSH public key format");
        let key = read_key(form.required("PublicKeyMaterial")?, name).ok_or_else(unreadable)?;
        let tags = tags::specified(form, &KEY_PAIR)?;
        if self.all(&KEY_PAIR).any(|other| other["keyName"] == name) {
            return Err(bad_request("InvalidKeyPair.Duplicate", "The keypair already exists"));
        }
        let id =
            self.add(&KEY_PAIR, overlay(key, &json!({"keyName": name, "createTime": now(".000Z"), "tagSet": tags})));
        Ok(pick(&self.created(&id), &["keyPairId", "keyName", "keyFingerprint", "tagSet"]))
    }

    /// This list has no pages.
    pub(super) fn describe_key_pairs(&self, form: &Form) -> Outcome {
        let names = form.texts("KeyName");
        if let Some(name) = names.iter().find(|name| self.key_pair_id(name).is_none()) {
            return Err(bad_request(KEY_PAIR.not_found, format!("The key pair '{name}' does not exist")));
        }
        let with_key = form.flag("IncludePublicKey")?;
        let found = self.search(&KEY_PAIR, form)?.into_iter();
        let found = found.filter(|pair| names.is_empty() || names.contains(&pair.text("keyName")));
        let found = found.map(|pair| if with_key { overlay(shown(pair), &pair[UNSHOWN]) } else { shown(pair) });
        Ok(json!({KEY_PAIR.list: Vec::from_iter(found)}))
    }

    /// Deleting an unknown name succeeds. So does deleting one that is too new to be seen, which then stays.
    pub(super) fn delete_key_pair(&mut self, form: &Form) -> Outcome {
        let id = match form.get("KeyPairId") {
            Some(id) => self.get(&KEY_PAIR, id).map(|_| Some(id.to_string()))?,
            None => self.key_pair_id(form.required("KeyName")?),
        };
        if let Some(id) = &id {
            self.resources.remove(id);
        }
        Ok(json!({"return": true, "keyPairId": id}))
    }

    fn key_pair_id(&self, name: &str) -> Option<String> {
        self.ids(&KEY_PAIR, |pair| pair["keyName"] == name).pop().filter(|id| !self.young.hides(id))
    }
}

/// The fields of a key pair that follow from its key.
fn read_key(material: &str, name: &str) -> Option<Value> {
    let line = String::from_utf8(BASE64_STANDARD.decode(material).ok()?).ok()?;
    let mut words = line.split_whitespace();
    let (algorithm, encoded) = (words.next()?, words.next()?);
    let blob = BASE64_STANDARD.decode(encoded).ok()?;
    let (key_type, fingerprint) = match (algorithm, &ssh::fields(&blob)?[..]) {
        ("ssh-rsa", [b"ssh-rsa", exponent, modulus]) => ("rsa", rsa_fingerprint(exponent, modulus)),
        ("ssh-ed25519", [b"ssh-ed25519", point]) if point.len() == 32 => {
            ("ed25519", BASE64_STANDARD.encode(digest(&SHA256, &blob)))
        }
        _ => return None,
    };
    // EC2 puts the pair's name in place of the key's comment.
    let public_key = format!("{algorithm} {encoded} {name}\n");
    Some(json!({"keyType": key_type, "keyFingerprint": fingerprint, UNSHOWN: {"publicKey": public_key}}))
}

/// The MD5 of the key as `openssl rsa -pubout -outform DER` writes it, which is not what `ssh-keygen -l` hashes.
fn rsa_fingerprint(exponent: &[u8], modulus: &[u8]) -> String {
    const INTEGER: u8 = 0x02;
    const BIT_STRING: u8 = 0x03;
    const SEQUENCE: u8 = 0x30;
    /// The algorithm `rsaEncryption`, with no parameters.
    const RSA: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";

    let numbers = der(SEQUENCE, &[&der(INTEGER, &[modulus]), &der(INTEGER, &[exponent])]);
    let key = der(SEQUENCE, &[RSA, &der(BIT_STRING, &[&[0], &numbers])]);
    Vec::from_iter(Md5::digest(&key).iter().map(|octet| format!("{octet:02x}"))).join(":")
}

/// One DER value: its tag, its length and its content.
fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let digits: Vec<u8> = content.len().to_be_bytes().into_iter().skip_while(|&digit| digit == 0).collect();
    let length = if content.len() < 128 {
        vec![content.len() as u8]
    } else {
        [&[0x80 | digits.len() as u8], &digits[..]].concat()
    };
    [&[tag], &length[..], &content].concat()
}
