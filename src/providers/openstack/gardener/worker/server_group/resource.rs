//! How one server group is found, made and deleted.

use reqwest::Method;
use serde_json::json;
use trowel_api::v1::Difference;
use trowel_cloud::{
    Pass, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use crate::client::{Identity, Object, ServerGroup, Session};

pub async fn remove(pass: &Pass<'_>, session: &Session<'_>, group: &ServerGroup) -> StepResult<()> {
    let own = Own { session, name: group.name().to_owned(), found: None, policy: group.policy(), recorded: None };
    pass.remove(&own, Some(group)).await
}

pub struct Own<'a> {
    pub session: &'a Session<'a>,
    pub name: String,
    pub policy: &'a str,
    /// The group that was chosen, if one was.
    pub found: Option<&'a ServerGroup>,
    pub recorded: Option<String>,
}

impl Resource for Own<'_> {
    type Found = ServerGroup;

    fn label(&self) -> Label<'_> {
        Label { kind: ServerGroup::KIND, name: &self.name }
    }

    fn id(group: &ServerGroup) -> &str {
        group.id()
    }

    async fn find(&self) -> Result<Option<ServerGroup>> {
        if let Some(group) = self.found {
            return Ok(Some(group.clone()));
        }
        let groups: Vec<ServerGroup> = self.session.list(&Vec::new()).await?;
        Ok(groups.into_iter().find(|group| group.name() == self.name && group.policy() == self.policy))
    }

    fn recorded(&self) -> Option<String> {
        self.recorded.clone()
    }

    // `Context::list_until` has already looked again, once for all the pools.
    fn is_expected(&self) -> bool {
        false
    }

    async fn delete(&self, group: &ServerGroup) -> Result<()> {
        self.session.delete(group).await
    }
}

// A group cannot be changed. If two calls make one each, the next pass retires the duplicate.
impl Spec<Own<'_>> for Own<'_> {
    fn diff(&self, found: Option<&ServerGroup>) -> Vec<Difference> {
        if found.is_some() {
            return Vec::new();
        }
        Difference::between("policy", "", self.policy).into_iter().collect()
    }

    async fn create(&self) -> Result<ServerGroup> {
        let body = json!({ServerGroup::KEY: {"name": self.name, "policies": [self.policy]}});
        let request = self.session.request(ServerGroup::SERVICE, Method::POST, ServerGroup::PATH)?.body(body);
        // Any other policy needs microversion 2.15, which brought the soft ones.
        let microversion = if ["affinity", "anti-affinity"].contains(&self.policy) { None } else { Some("2.15") };
        request.microversion(microversion).reply(ServerGroup::KEY).await
    }

    fn planned(&self, _: Option<ServerGroup>) -> ServerGroup {
        ServerGroup {
            identity: Identity::planned(&self.name),
            policies: vec![self.policy.to_owned()],
            members: Vec::new(),
        }
    }
}
