//! How one server group is found, made and deleted.

use reqwest::Method;
use serde_json::json;
use trowel_api::v1::Difference;
use trowel_cloud::{
    Result,
    pass::Label,
    resource::{Resource, Spec},
};

use super::context::Context;
use crate::client::{Identity, Object, ServerGroup};

pub struct Own<'a> {
    pub cx: &'a Context<'a>,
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
        let groups: Vec<ServerGroup> = self.cx.session.list(&Vec::new()).await?;
        Ok(groups.into_iter().find(|group| group.name() == self.name && group.policy() == self.policy))
    }

    fn recorded(&self) -> Option<String> {
        self.recorded.clone()
    }

    // One second look has served all the pools.
    fn is_expected(&self) -> bool {
        false
    }

    async fn delete(&self, group: &ServerGroup) -> Result<()> {
        self.cx.session.delete(group).await
    }
}

// A group cannot be changed. Its twin, if two calls make one each, is retired by the next pass.
impl Spec<Own<'_>> for Own<'_> {
    fn diff(&self, found: Option<&ServerGroup>) -> Vec<Difference> {
        Difference::between("policy", "", self.policy).filter(|_| found.is_none()).into_iter().collect()
    }

    async fn create(&self) -> Result<ServerGroup> {
        let body = json!({ServerGroup::KEY: {"name": self.name, "policies": [self.policy]}});
        let request = self.cx.session.request(ServerGroup::SERVICE, Method::POST, ServerGroup::PATH)?.body(body);
        // Any other policy needs this version, which brought the soft ones.
        let is_original = ["affinity", "anti-affinity"].contains(&self.policy);
        request.microversion((!is_original).then_some("2.15")).reply(ServerGroup::KEY).await
    }

    fn planned(&self, _: Option<ServerGroup>) -> ServerGroup {
        ServerGroup {
            identity: Identity::planned(&self.name),
            policies: vec![self.policy.to_owned()],
            members: Vec::new(),
        }
    }
}
