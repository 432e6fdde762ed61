//! The nodes' SSH key pair. It belongs to the user rather than the project, so it is looked up on
//! every pass, whatever the state says: the credentials may be another user's by now.

use aws_lc_rs::digest;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use trowel_api::{json::or_default, v1::Difference};
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::{Context, blame_operator, config::Config, state};
use crate::client::Service;

const PATH: &str = "os-keypairs";
const KEY: &str = "keypair";

pub struct OwnKeyPair<'a>(pub &'a Context<'a>);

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

/// Whether the cluster is to have one. To call before the pass records anything.
///
/// Newer Go extensions make no key pair without a key, and a cluster that they left with none gets none.
pub fn decide(cx: &Context<'_>, config: &Config) -> bool {
    let is_recorded = |key| cx.pass.recall(key).is_some();
    if config.ssh_public_key.is_some() || is_recorded(state::KEY_PAIR) {
        return true;
    }
    let is_due = match cx.infrastructure.status.provider_status["node"]["keyName"].as_str() {
        Some(name) => !name.is_empty(),
        // A migration keeps only the state.
        None => is_recorded(state::KEY_PAIR_DUE) || !(is_recorded(state::ROUTER) && is_recorded(state::NETWORK)),
    };
    cx.pass.remember_or_forget(state::KEY_PAIR_DUE, is_due.then_some("true"));
    is_due
}

/// Returns its name, which is empty if the cluster has none.
pub async fn ensure(cx: &Context<'_>, config: &Config, has_key_pair: bool) -> StepResult<String> {
    if !has_key_pair {
        return Ok(String::new());
    }
    let own = OwnKeyPair(cx);
    let public_key = config.ssh_public_key.as_deref();
    if cx.pass.recall(state::KEY_PAIR).is_some() && cx.pass.find(&own).await?.is_none() {
        let name = cx.name;
        cx.pass.warn(format!("this user had no key pair {name}; if the user has changed, the former one still has it"));
    }
    cx.pass.ensure(&own, &KeyPairSpec { own: &own, public_key }).await.map(|pair| pair.name)
}

impl OwnKeyPair<'_> {
    /// Nova deletes by name, so a deletion that lands late would remove the new pair. It is pending as a create is,
    /// until the pair is seen to be gone.
    fn removal(&self) -> Label<'_> {
        Label { kind: "removal of the former key pair", name: self.0.name }
    }

    /// Without a key Nova makes one up. Older machine drivers need a key pair even if nobody may log in.
    async fn create(&self, public_key: Option<&str>, replaces: bool) -> Result<KeyPair> {
        let mut fields = json!({"name": self.0.name});
        if let Some(public_key) = public_key {
            fields["public_key"] = json!(public_key);
        }
        let request = self.0.session.request(Service::Nova, Method::POST, &[PATH])?.body(json!({KEY: fields}));
        if replaces { request.undoing() } else { request }.reply(KEY).await
    }
}

impl Resource for OwnKeyPair<'_> {
    type Found = KeyPair;

    fn label(&self) -> Label<'_> {
        Label { kind: "key pair", name: self.0.name }
    }

    fn id(pair: &KeyPair) -> &str {
        &pair.name
    }

    async fn find(&self) -> Result<Option<KeyPair>> {
        let found = match self.0.session.get(Service::Nova, &[PATH, self.0.name], KEY).await {
            // Some gateways put their own page in place of every 404. Only a list tells that from a lost service.
            Err(error) if error.is_unknown_path => {
                let listed: Option<Vec<Listed>> = self.0.session.get(Service::Nova, &[PATH], "keypairs").await?;
                listed.ok_or(error)?.into_iter().map(|entry| entry.keypair).find(|pair| pair.name == self.0.name)
            }
            found => found?,
        };
        if found.is_none() {
            self.0.pass.pending_creates().resolve(self.removal());
        }
        Ok(found)
    }

    async fn delete(&self, _: &KeyPair) -> Result<()> {
        self.0.session.request(Service::Nova, Method::DELETE, &[PATH, self.0.name])?.send().await.map(drop)
    }

    fn is_expected(&self) -> bool {
        self.0.pass.recall(state::KEY_PAIR).is_some() || self.0.may_have_unrecorded
    }

    fn record(&self, found: Option<&KeyPair>) {
        self.0.pass.remember_or_forget(state::KEY_PAIR, found.map(|_| self.0.name));
        if found.is_some() {
            self.0.pass.forget(state::KEY_PAIR_DUE);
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
        let named = |error: Error| {
            if error.kind == Kind::Configuration { blame_operator(error).check("spec.sshPublicKey") } else { error }
        };
        self.own.create(self.public_key, false).await.map_err(named)
    }

    /// Nova cannot change a key. Running servers keep theirs, and new ones need the pair to exist.
    async fn update(&self, pair: &KeyPair) -> Result<KeyPair> {
        let pass = self.own.0.pass;
        let removal = self.own.removal();
        // Both first, so that no call ends between the two.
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
        KeyPair { name: self.own.0.name.to_owned(), public_key: String::new() }
    }
}

/// As `ssh-keygen -l` prints it, and so blind to the key's comment.
fn fingerprint(key: &str) -> String {
    let blob =
        key.split_whitespace().nth(1).and_then(|blob| BASE64_STANDARD_NO_PAD.decode(blob.trim_end_matches('=')).ok());
    let digest = digest::digest(&digest::SHA256, blob.as_deref().unwrap_or(key.trim().as_bytes()));
    format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(digest))
}
