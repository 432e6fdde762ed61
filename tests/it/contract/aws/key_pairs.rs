//! Imported key pairs. The fingerprints here were computed apart from the simulator, as AWS documents.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::aws::{Aws, on_both_aws};

on_both_aws!(an_rsa_key_is_known_by_the_md5_of_its_der_form);

const RSA: &str = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAAAgQDmVmRIrOYkGPbs6O7A7hrWeYm3rEsuXDO0tpgdbHppZ4MHQu3ml60\
    THckfGhcvyNam9iowjDZakjOF2F2GxVPSyXkwBiVv/tcE/1MpSXXRi0Mj0/YlCpE36iYNjw6mDwQqkiST1HRLVf8j1U+\
    Et2KsFipab0ZfFmWw2KpTM1yIwQ==";
pub const ED25519: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEe9yuBuhx/DpIBW8cc8/GBxHh5fOsblCh7e63EeEj2S";

pub fn import(key: &str) -> String {
    format!("ImportKeyPair KeyName=nodes PublicKeyMaterial={}", BASE64_STANDARD.encode(format!("{key} comment\n")))
}

async fn an_rsa_key_is_known_by_the_md5_of_its_der_form(aws: Aws) {
    assert_eq!(aws.read(&import(RSA), "/keyFingerprint").await, "cc:11:dd:90:d1:79:fd:74:17:fb:0e:68:fa:41:64:77");
    assert_eq!(aws.error(&import(RSA)).await, "InvalidKeyPair.Duplicate");
    for _ in 0..2 {
        aws.run("DeleteKeyPair KeyName=nodes").await;
    }
    assert_eq!(aws.error("DescribeKeyPairs KeyName.1=nodes").await, "InvalidKeyPair.NotFound");
}

#[tokio::test]
async fn an_ed25519_key_is_known_by_its_sha256_and_comes_back_only_on_request_and_renamed() {
    let aws = Aws::simulated().await;
    assert_eq!(aws.error(&import("ssh-rsa AAAA")).await, "InvalidKey.Format");
    assert_eq!(aws.read(&import(ED25519), "/keyFingerprint").await, "mxey+UE6OVH4FP6Z9lhtVJ2o1oAmRY3B0xS/IA6HBSM=");
    assert_eq!(aws.run("DescribeKeyPairs").await["keySet"][0]["publicKey"], Value::Null);
    let key = aws.read("DescribeKeyPairs IncludePublicKey=true", "/keySet/0/publicKey").await;
    assert_eq!(key, format!("{ED25519} nodes\n"));
}
