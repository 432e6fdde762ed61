//! One inline policy of a role.
//!
//! Kubermatic never reads a policy, and the rights that it documents do not allow that. So wherever
//! IAM refuses a read, the policy is written unread.

use serde_json::Value;
use trowel_api::v1::Difference;
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::context::{Context, wait_if_stale};
use crate::client::{Parameters, Service, parameters};

pub struct Policy<'a> {
    cx: &'a Context<'a>,
    role: &'a str,
    name: String,
    is_expected: bool,
}

#[derive(Clone, PartialEq)]
pub enum Content {
    Read(Value),
    /// The credentials may not read it.
    Unknown,
}

/// The names of a role's inline policies, or `None` if the credentials may not list them.
pub async fn names_on(cx: &Context<'_>, role: &str) -> Result<Option<Vec<String>>> {
    match cx.session.list(Service::Iam, "ListRolePolicies", parameters([("RoleName", role)])).await {
        Ok(names) => Ok(Some(names)),
        Err(error) if error.kind == Kind::Gone => Ok(Some(Vec::new())),
        Err(error) if error.kind == Kind::Unauthorized => Ok(None),
        Err(error) => Err(error),
    }
}

impl Content {
    /// What is unknown is not taken for drift.
    pub fn diff(&self, wanted: &Value) -> Option<Difference> {
        match self {
            Self::Read(document) if document != wanted => Difference::between("document", "another", "Kubermatic's"),
            _ => None,
        }
    }
}

impl<'a> Policy<'a> {
    pub fn new(cx: &'a Context<'a>, role: &'a str, name: &str) -> Self {
        Self { cx, role, name: name.to_owned(), is_expected: false }
    }

    /// Says whether an earlier pass has written it.
    pub fn expected(self, is_expected: bool) -> Self {
        Self { is_expected, ..self }
    }

    pub async fn ensure(&self, document: Value) -> StepResult<()> {
        let spec = PolicySpec { policy: self, document };
        if self.cx.input.pass.ensure(self, &spec).await? == Content::Unknown {
            self.put_unread(&spec.document).await?;
        }
        Ok(())
    }

    /// Writes a policy that cannot be read. This is not reported as a change, because most often it is none.
    pub async fn put_unread(&self, document: &Value) -> StepResult<()> {
        let pass = self.cx.input.pass;
        if pass.is_dry_run() {
            pass.warn(format!(
                "the content of the policy {} on the role {} is unknown, since the credentials lack \
                 iam:GetRolePolicy; each pass writes it again, as Kubermatic does",
                self.name, self.role
            ));
            return Ok(());
        }
        // On a role that stays, a late write would outlast a deletion, so an unknown outcome is recorded. The write is
        // sent in every pass, so announcing it would cost too much.
        let label = Label { kind: "unread policy", name: &self.name };
        pass.about(self.label(), pass.send_unannounced(label, self.put(document)).await)
    }

    pub async fn put(&self, document: &Value) -> Result<()> {
        let mut asked = self.parameters();
        asked.push(("PolicyDocument".to_owned(), document.to_string()));
        self.cx.session.write(Service::Iam, "PutRolePolicy", asked).await.map(drop).map_err(wait_if_stale)
    }

    /// Returns whether there was such a policy. Of two callers at once, only one is told so.
    pub async fn discard(&self) -> Result<bool> {
        match self.cx.session.write(Service::Iam, "DeleteRolePolicy", self.parameters()).await {
            Ok(_) => Ok(true),
            Err(error) if error.kind == Kind::Gone => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn parameters(&self) -> Parameters {
        parameters([("RoleName", self.role), ("PolicyName", &self.name)])
    }
}

impl Resource for Policy<'_> {
    type Found = Content;

    fn label(&self) -> Label<'_> {
        Label { kind: "policy", name: &self.name }
    }

    fn id(_: &Content) -> &str {
        ""
    }

    fn is_expected(&self) -> bool {
        self.is_expected
    }

    async fn find(&self) -> Result<Option<Content>> {
        match self.cx.session.get::<String>("GetRolePolicy", self.parameters()).await {
            Ok(Some(text)) => {
                let decoded = Vec::from_iter(percent_encoding::percent_decode_str(&text));
                Ok(Some(Content::Read(serde_json::from_slice(&decoded).unwrap_or_default())))
            }
            Ok(None) => Ok(None),
            Err(error) if error.kind == Kind::Unauthorized => match names_on(self.cx, self.role).await? {
                Some(names) if !names.contains(&self.name) => Ok(None),
                _ => Ok(Some(Content::Unknown)),
            },
            Err(error) => Err(error),
        }
    }

    async fn delete(&self, _: &Content) -> Result<()> {
        self.discard().await.map(drop)
    }
}

struct PolicySpec<'a> {
    policy: &'a Policy<'a>,
    document: Value,
}

impl Spec<Policy<'_>> for PolicySpec<'_> {
    fn diff(&self, found: Option<&Content>) -> Vec<Difference> {
        let difference = match found {
            None => Difference::between("role", "", self.policy.role),
            Some(content) => content.diff(&self.document),
        };
        difference.into_iter().collect()
    }

    // It is on the cluster's own role, and goes with that.
    fn is_safe_to_repeat(&self) -> bool {
        true
    }

    async fn create(&self) -> Result<Content> {
        self.policy.put(&self.document).await?;
        Ok(self.planned(None))
    }

    async fn update(&self, _: &Content) -> Result<Content> {
        self.create().await
    }

    fn planned(&self, _: Option<Content>) -> Content {
        Content::Read(self.document.clone())
    }
}
