//! Who logs in for a Kubermatic Cluster. The datacenter says where.

use trowel_actuator::kubermatic::{Credentials, Input};
use trowel_cloud::{Kind, Result, guard, http::Trust};
use trowel_kubermatic::Cloud;

use crate::client::{
    access::{Access, Identity, Project},
    catalog,
};

const ID: &str = "applicationCredentialID";
const SECRET: &str = "applicationCredentialSecret";

impl Access {
    pub fn for_cluster(input: &Input<'_>, auth_url: &str, region: &str) -> Result<Self> {
        let keystone = guard::endpoint(auth_url)
            .map_err(|cause| Kind::Platform.because(input.datacenter.fault(Cloud::OpenStack, "authURL", cause)))?;
        let Chosen { identity, secret, fields } = choose(input.credentials)?;
        Ok(Self {
            keystone: catalog::keystone(keystone),
            region: region.to_owned(),
            any_region: true,
            trust: input.ca_bundle.map_or(Trust::SystemRoots, |bundle| Trust::Only(bundle.to_owned())),
            trust_source: "Kubermatic's CA bundle".to_owned(),
            identity,
            secret: secret.into(),
            advice: input.credentials.advice(fields),
        })
    }
}

/// Credentials, as they were read from the Cluster and its Secret.
struct Chosen<'a> {
    identity: Identity,
    secret: &'a str,
    /// The fields that they came from.
    fields: &'static [&'static str],
}

/// Tries the ways to log in in Kubermatic's order: an application credential, a token, and then a password.
fn choose(given: Credentials<'_>) -> Result<Chosen<'_>> {
    let credential = match (given.inline(ID)?, given.inline(SECRET)?, given.in_secret(ID)?) {
        (Some(id), Some(secret), _) => Some((id, secret)),
        (None, _, Some(id)) => match given.in_secret(SECRET)? {
            Some(secret) => Some((id, secret)),
            None => Some((id, given.required(SECRET)?)),
        },
        _ => None,
    };
    if let Some((id, secret)) = credential {
        return Ok(Chosen { identity: Identity::CredentialId(id.to_owned()), secret, fields: &[ID, SECRET] });
    }
    let uses_token = given.cluster.field(Cloud::OpenStack, "useToken") == true;
    // Kubermatic moves an inline token to the Secret, and leaves the flag as it is.
    let token = if uses_token { given.optional("token")? } else { given.in_secret("token")? };
    if let Some(token) = token {
        return Ok(Chosen { identity: Identity::Token, secret: token, fields: &["token"] });
    }

    let user = given.required("username")?.to_owned();
    let password = given.required("password")?;
    let either = |field, old_key| match given.optional(field)? {
        Some(value) => Ok(Some(value)),
        None => given.in_secret(old_key),
    };
    let project = match (either("projectID", "tenantID")?, either("project", "tenant")?) {
        (Some(id), _) => Project::Id(id.to_owned()),
        (None, Some(name)) => Project::Name(name.to_owned()),
        (None, None) => Project::Name(given.required("project")?.to_owned()),
    };
    let identity = Identity::Password { domain: given.required("domain")?.to_owned(), project, user };
    Ok(Chosen { identity, secret: password, fields: &["username", "password", "domain", "project"] })
}
