//! The key pair for SSH. Running nodes keep the key that they were started with, so replacing it harms none.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use md5::{Digest, Md5};
use trowel_api::v1::Difference;
use trowel_cloud::{
    Error, Result, StepResult,
    pass::Label,
    resource::{Resource, Spec},
};

use super::{
    context::{Context, difference},
    keys, tags,
};
use crate::client::{self, KeyPair, Service, parameters};

pub struct OwnKeyPair<'a> {
    cx: &'a Context<'a>,
    name: String,
    /// Empty if there is to be none.
    public_key: &'a [u8],
}

impl<'a> OwnKeyPair<'a> {
    pub fn new(cx: &'a Context<'a>, public_key: &'a [u8]) -> Self {
        Self { cx, name: cx.named("ssh-publickey"), public_key }
    }

    /// Returns its name, or an empty one if there is none.
    pub async fn ensure(&self) -> StepResult<String> {
        if self.public_key.trim_ascii().is_empty() {
            return self.cx.pass.find_and_remove(self).boxed().await.map(|()| String::new());
        }
        let pair = self.cx.pass.ensure(self, self).boxed().await?;
        // The Go extension replaces the key pair unless both of these agree.
        self.cx.pass.remember(keys::KEY_FINGERPRINT, &pair.key_fingerprint);
        self.cx.pass.remember(keys::KEY_DIGEST, &self.digest());
        Ok(self.name.clone())
    }

    fn digest(&self) -> String {
        Md5::digest(self.public_key).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn has_wanted_key(&self, pair: &KeyPair) -> bool {
        // The key's type and its data. EC2 puts the pair's name in place of the comment.
        let essence = |key: &str| Vec::from_iter(key.split_whitespace().take(2).map(str::to_owned));
        let recall = |key| self.cx.pass.recall(key);
        essence(&pair.public_key) == essence(&String::from_utf8_lossy(self.public_key))
            || (recall(keys::KEY_FINGERPRINT).as_ref() == Some(&pair.key_fingerprint)
                && recall(keys::KEY_DIGEST) == Some(self.digest()))
    }
}

impl Resource for OwnKeyPair<'_> {
    type Found = KeyPair;

    fn label(&self) -> Label<'_> {
        Label { kind: "key pair", name: &self.name }
    }

    fn id(pair: &KeyPair) -> &str {
        &pair.key_pair_id
    }

    // By name, since Terraform did not tag it.
    async fn find(&self) -> Result<Option<KeyPair>> {
        let asked =
            parameters([("Filter.1.Name", "key-name"), ("Filter.1.Value.1", &self.name), ("IncludePublicKey", "true")]);
        let all: Vec<KeyPair> = self.cx.session.list(Service::Ec2, "DescribeKeyPairs", asked).await?;
        let found = all.into_iter().find(|pair| pair.key_name == self.name);
        self.cx.allow_for_lag(&self.name, found.is_some()).map(|()| found)
    }

    async fn delete(&self, _: &KeyPair) -> Result<()> {
        self.cx
            .session
            .change(Service::Ec2, "DeleteKeyPair", parameters([("KeyName", self.name.as_str())]))
            .await
            .map(drop)
    }

    fn record(&self, pair: Option<&KeyPair>) {
        match pair {
            Some(_) => self.cx.pass.remember(keys::KEY_PAIR, &self.name),
            None => [keys::KEY_PAIR, keys::KEY_FINGERPRINT, keys::KEY_DIGEST]
                .into_iter()
                .for_each(|key| self.cx.pass.forget(key)),
        }
    }

    fn recorded(&self) -> Option<String> {
        self.cx.pass.recall(keys::KEY_PAIR)
    }

    fn is_expected(&self) -> bool {
        self.recorded().is_some() || self.cx.may_have_unrecorded
    }
}

impl Spec<Self> for OwnKeyPair<'_> {
    fn diff(&self, found: Option<&KeyPair>) -> Vec<Difference> {
        let stale = found.filter(|pair| !self.has_wanted_key(pair));
        Vec::from_iter(
            stale.map(|pair| difference("public key", &pair.key_fingerprint, "the one in spec.sshPublicKey")),
        )
    }

    async fn create(&self) -> Result<KeyPair> {
        const ACTION: &str = "ImportKeyPair";
        let material = BASE64_STANDARD.encode(self.public_key);
        let asked = parameters([("KeyName", self.name.as_str()), ("PublicKeyMaterial", &material)]);
        let asked = [asked, tags::on_create("key-pair", &tags::of_new(self.cx, self.cx.name))].concat();
        let reply = self.cx.write(Service::Ec2, ACTION, asked).await?;
        self.cx.note_created(&self.name);
        let pair: KeyPair = client::decode(Service::Ec2, ACTION, &reply).map_err(Error::unsettled)?;
        Ok(KeyPair { public_key: String::from_utf8_lossy(self.public_key).into_owned(), ..pair })
    }

    fn can_update_outlast_the_cluster(&self) -> bool {
        true
    }

    async fn update(&self, pair: &KeyPair) -> Result<KeyPair> {
        self.delete(pair).await?;
        self.create().await
    }

    fn planned(&self, found: Option<KeyPair>) -> KeyPair {
        found.unwrap_or_default()
    }
}
