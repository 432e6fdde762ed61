//! The nodes' SSH key pair. It belongs to the user rather than the project, so it is looked up on
//! every pass, whatever the state says: the credentials may be another user's by now.

use aws_lc_rs::digest;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use trowel_api::{json::or_default, v1::Difference};
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::{blame::blame_operator, config::Config, context::Context, keys};
use crate::client::Service;

const PATH: &str = "os-keypairs";
const KEY: &str = "keypair";

pub struct OwnKeyPair<'a> {
    pub cx: &'a Context<'a>,
}

/// A private key that Nova generates is never decoded.
#[derive(Deserialize)]
pub struct KeyPair {
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    public_key: String,
}

#[derive(Deserialize)]
struct Listed {
    keypair: KeyPair,
}

/// Decides whether the cluster is to have a key pair. Call it before the pass records anything.
///
/// Newer Go extensions make no key pair without a key, and a cluster that they left with none gets none.
pub fn decide(cx: &Context<'_>, config: &Config) -> bool {
    let is_recorded = |key| cx.pass.recall(key).is_some();
    if config.ssh_public_key.is_some() || is_recorded(keys::KEY_PAIR) {
        return true;
    }
    let is_due = match cx.infrastructure.status.provider_status["node"]["keyName"].as_str() {
        Some(name) => !name.is_empty(),
        // A migration keeps only the state.
        None => is_recorded(keys::KEY_PAIR_DUE) || !(is_recorded(keys::ROUTER) && is_recorded(keys::NETWORK)),
    };
    cx.pass.remember_or_forget(keys::KEY_PAIR_DUE, is_due.then_some("true"));
    is_due
}

/// Returns the key pair's name, which is empty if the cluster has none.
pub async fn ensure(cx: &Context<'_>, config: &Config, has_key_pair: bool) -> StepResult<String> {
    if !has_key_pair {
        return Ok(String::new());
    }
    let own = OwnKeyPair { cx };
    let public_key = config.ssh_public_key.as_deref();
    if cx.pass.recall(keys::KEY_PAIR).is_some() && cx.pass.find(&own).await?.is_none() {
        let name = cx.name;
        cx.pass.warn(format!("this user had no key pair {name}; if the user has changed, the former one still has it"));
    }
    cx.pass.ensure(&own, &KeyPairSpec { own: &own, public_key }).await.map(|pair| pair.name)
}

impl OwnKeyPair<'_> {
    /// Nova deletes by name, so a deletion that lands late would remove the new pair. The deletion is therefore
    /// tracked under this label like a pending create, until the old pair is seen to be gone.
    fn removal(&self) -> Label<'_> {
        Label { kind: "removal of the former key pair", name: self.cx.name }
    }

    /// Without a key, Nova generates one. Older machine drivers need a key pair even if nobody may log in.
    async fn create(&self, public_key: Option<&str>, replaces: bool) -> Result<KeyPair> {
        let mut fields = json!({"name": self.cx.name});
        if let Some(public_key) = public_key {
            fields["public_key"] = json!(public_key);
        }
        let request = self.cx.session.request(Service::Nova, Method::POST, &[PATH])?.body(json!({KEY: fields}));
        let request = if replaces { request.undoing() } else { request };
        request.reply(KEY).await
    }
}

impl Resource for OwnKeyPair<'_> {
    type Found = KeyPair;

    fn label(&self) -> Label<'_> {
        Label { kind: "key pair", name: self.cx.name }
    }

    fn id(pair: &KeyPair) -> &str {
        &pair.name
    }

    async fn find(&self) -> Result<Option<KeyPair>> {
        let found = match self.cx.session.get(Service::Nova, &[PATH, self.cx.name], KEY).await {
            // Some gateways put their own page in place of every 404. Only a list tells that from a lost service.
            Err(error) if error.is_unknown_path => {
                let listed: Option<Vec<Listed>> = self.cx.session.get(Service::Nova, &[PATH], "keypairs").await?;
                listed.ok_or(error)?.into_iter().map(|entry| entry.keypair).find(|pair| pair.name == self.cx.name)
            }
            found => found?,
        };
        if found.is_none() {
            self.cx.pass.pending_creates().resolve(self.removal());
        }
        Ok(found)
    }

    async fn delete(&self, _: &KeyPair) -> Result<()> {
        self.cx.session.request(Service::Nova, Method::DELETE, &[PATH, self.cx.name])?.send().await.map(drop)
    }

    fn is_expected(&self) -> bool {
        self.cx.pass.recall(keys::KEY_PAIR).is_some() || self.cx.may_have_unrecorded
    }

    fn record(&self, found: Option<&KeyPair>) {
        self.cx.pass.remember_or_forget(keys::KEY_PAIR, found.map(|_| self.cx.name));
        if found.is_some() {
            self.cx.pass.forget(keys::KEY_PAIR_DUE);
        }
    }
}

struct KeyPairSpec<'a> {
    own: &'a OwnKeyPair<'a>,
    public_key: Option<&'a str>,
}

impl Spec<OwnKeyPair<'_>> for KeyPairSpec<'_> {
    fn diff(&self, found: Option<&KeyPair>) -> Vec<Difference> {
        const NOBODYS: &str = "one that nobody holds";
        let before = match found.map(|pair| pair.public_key.trim()) {
            None => String::new(),
            Some(key) if self.public_key.is_none() && key.ends_with("Generated-by-Nova") => NOBODYS.to_owned(),
            Some(key) => fingerprint(key),
        };
        let after = self.public_key.map_or(NOBODYS.to_owned(), fingerprint);
        Difference::between("public_key", before, after).into_iter().collect()
    }

    async fn create(&self) -> Result<KeyPair> {
        match self.own.create(self.public_key, false).await {
            Err(error) if error.kind == Kind::Configuration => Err(blame_operator(error).check("spec.sshPublicKey")),
            result => result,
        }
    }

    /// Nova cannot change a key, so the pair is replaced. Running servers keep their key, but new ones need the pair
    /// to exist, so the former key is put back if Nova refuses the new one.
    async fn update(&self, pair: &KeyPair) -> Result<KeyPair> {
        let pass = self.own.cx.pass;
        let removal = self.own.removal();
        // Both writes are permitted up front, so that no call ends between the deletion and the create.
        pass.pending_creates().permit_all(&[removal, self.own.label()])?;
        pass.send_create(removal, self.own.delete(pair)).await?;
        let create = async {
            match self.own.create(self.public_key, true).await {
                Err(refusal) if refusal.kind == Kind::Configuration => {
                    self.own.create(Some(&pair.public_key), true).await?;
                    Err(blame_operator(refusal)
                        .advice("check spec.sshPublicKey; the former key is back in place")
                        .about("spec.sshPublicKey"))
                }
                result => result,
            }
        };
        pass.send_create(self.own.label(), create).await
    }

    fn planned(&self, _: Option<KeyPair>) -> KeyPair {
        KeyPair { name: self.own.cx.name.to_owned(), public_key: String::new() }
    }
}

/// The fingerprint as `ssh-keygen -l` prints it, which ignores the key's comment.
fn fingerprint(key: &str) -> String {
    let blob =
        key.split_whitespace().nth(1).and_then(|blob| BASE64_STANDARD_NO_PAD.decode(blob.trim_end_matches('=')).ok());
    let digest = digest::digest(&digest::SHA256, blob.as_deref().unwrap_or(key.trim().as_bytes()));
    format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(digest))
}
