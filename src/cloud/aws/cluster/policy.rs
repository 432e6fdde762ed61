//! One inline policy of a role.

use serde_json::Value;
use trowel_api::v1::Difference;

use super::{Context, patiently};
use crate::{
    Kind, Result,
    aws::client::{Parameters, Service, parameters},
    pass::{Label, Step},
    resource::{Resource, Spec},
};

pub struct Policy<'a> {
    cx: &'a Context<'a>,
    role: &'a str,
    name: String,
}

impl<'a> Policy<'a> {
    pub fn new(cx: &'a Context<'a>, role: &'a str, name: &str) -> Self {
        Self { cx, role, name: name.to_owned() }
    }

    pub async fn ensure(&self, document: Value) -> Step<()> {
        self.cx.input.pass.ensure(self, &Saying { policy: self, document }).await.map(drop)
    }

    fn parameters(&self) -> Parameters {
        parameters([("RoleName", self.role), ("PolicyName", &self.name)])
    }
}

impl Resource for Policy<'_> {
    type Found = Value;

    fn label(&self) -> Label<'_> {
        Label { kind: "policy", name: &self.name }
    }

    fn id(_: &Value) -> &str {
        ""
    }

    async fn find(&self) -> Result<Option<Value>> {
        let text: Option<String> = self.cx.session.get("GetRolePolicy", self.parameters()).await?;
        let decoded = |text: String| Vec::from_iter(percent_encoding::percent_decode_str(&text));
        Ok(text.map(|text| serde_json::from_slice(&decoded(text)).unwrap_or_default()))
    }

    async fn delete(&self, _: &Value) -> Result<()> {
        self.cx.session.write(Service::Iam, "DeleteRolePolicy", self.parameters()).await.map(drop)
    }
}

struct Saying<'a> {
    policy: &'a Policy<'a>,
    document: Value,
}

impl Spec<Policy<'_>> for Saying<'_> {
    fn diff(&self, found: Option<&Value>) -> Vec<Difference> {
        let difference = match found {
            None => Difference::between("role", "", self.policy.role),
            Some(found) if *found == self.document => None,
            Some(_) => Difference::between("document", "another", "Kubermatic's"),
        };
        difference.into_iter().collect()
    }

    async fn create(&self) -> Result<Value> {
        let mut asked = self.policy.parameters();
        asked.push(("PolicyDocument".to_owned(), self.document.to_string()));
        match self.policy.cx.session.write(Service::Iam, "PutRolePolicy", asked).await {
            Ok(_) => Ok(self.document.clone()),
            Err(error) if error.kind == Kind::Quota => Err(error.advice(
                "a role has room for the policies of about three clusters; more must set disableIAMReconciling",
            )),
            Err(error) => Err(patiently(error)),
        }
    }

    async fn update(&self, _: &Value) -> Result<Value> {
        self.create().await
    }

    fn planned(&self, _: Option<Value>) -> Value {
        self.document.clone()
    }
}
