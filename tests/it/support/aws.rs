//! An AWS account to test against, simulated or in moto, with a plain signed client to arrange and
//! inspect it.
//!
//! On the simulator this client uses the back door, so a test sees only the product's traffic.

mod identities;
pub mod model;
pub mod shoot;
pub mod summary;
mod xml;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use serde_json::Value;
use trowel_sandbox::aws::{ACCESS_KEY_ID, ACCOUNT, SECRET_ACCESS_KEY};
use trowel_sandbox::{Options, Simulator};

use super::cloud::text;
use super::read_json;
pub use identities::{allowing, trusting};

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";

/// A delay that lasts until the test sets it to zero, so that no test has to wait.
pub const LONG: Duration = Duration::from_secs(3600);

pub type Params<'a> = &'a [(&'a str, &'a str)];
/// The status and the error's code.
pub type Refusal = (u16, String);

#[derive(Clone)]
pub struct Aws {
    /// For the product, which posts to `<endpoint>/`.
    pub endpoint: String,
    pub region: String,
    pub account: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
    own_endpoint: String,
    http: reqwest::Client,
    simulator: Option<Arc<Simulator>>,
    checks_replies: bool,
}

/// The service, the region and the time for which a request claims to be signed.
pub struct Scope<'a> {
    pub service: &'a str,
    pub region: &'a str,
    pub time: SystemTime,
}

impl Aws {
    pub async fn simulated() -> Aws {
        Aws::simulated_with(|_| {}).await
    }

    pub async fn simulated_with(change: impl FnOnce(&mut Options)) -> Aws {
        let mut options = Options { record: true, ..Options::default() };
        change(&mut options);
        let simulator = Simulator::start(options).await.expect("the simulator starts");
        let origin = simulator.open_back_door().await.expect("the back door opens");
        Aws::at(simulator.aws_url(), format!("{origin}/aws"), Some(simulator))
    }

    /// A fresh account in the moto described in the folder `$TROWEL_TEST_AWS`, so that tests can share it.
    pub async fn moto() -> Aws {
        let endpoint = text(&moto_environment()["endpoint"]);
        Aws::at(endpoint.clone(), endpoint, None).other_account().await
    }

    /// A fresh account in a simulator that serves other clouds too.
    pub async fn beside(simulator: &Simulator) -> Aws {
        let origin = simulator.open_back_door().await.expect("the back door opens");
        Aws::at(simulator.aws_url(), format!("{origin}/aws"), None).other_account().await
    }

    /// The service's settings that lead to this AWS.
    pub fn endpoints(&self) -> Value {
        Value::from_iter(["ec2", "iam", "sts", "elb", "elbv2", "efs"].map(|service| (service, self.endpoint.as_str())))
    }

    fn at(endpoint: String, own_endpoint: String, simulator: Option<Simulator>) -> Aws {
        Aws {
            endpoint,
            region: "eu-central-1".into(),
            account: ACCOUNT.into(),
            access_key_id: ACCESS_KEY_ID.into(),
            secret_access_key: SECRET_ACCESS_KEY.into(),
            session_token: None,
            own_endpoint,
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            simulator: simulator.map(Arc::new),
            checks_replies: false,
        }
    }

    /// A client that the simulator treats like the product: it is recorded and throttled, and sees lag.
    pub fn front_door(&self) -> Aws {
        Aws { own_endpoint: self.endpoint.clone(), ..self.clone() }
    }

    /// A client that holds each reply to AWS's published models, which come with moto.
    pub fn checking_replies(&self) -> Aws {
        Aws { checks_replies: true, ..self.clone() }
    }

    pub fn simulator(&self) -> &Simulator {
        self.try_simulator().expect("this test needs the simulator, not moto")
    }

    pub fn try_simulator(&self) -> Option<&Simulator> {
        self.simulator.as_deref()
    }

    pub async fn ec2(&self, action: &str, params: Params<'_>) -> Value {
        self.call("ec2", action, params).await
    }

    pub async fn iam(&self, action: &str, params: Params<'_>) -> Value {
        self.call("iam", action, params).await
    }

    pub async fn sts(&self, action: &str, params: Params<'_>) -> Value {
        self.call("sts", action, params).await
    }

    /// `service` is `ec2`, `iam`, `sts`, `elb` (classic load balancers) or `elbv2`.
    pub async fn call(&self, service: &str, action: &str, params: Params<'_>) -> Value {
        let outcome = self.try_call(service, action, params).await;
        outcome.unwrap_or_else(|refusal| panic!("{action} {params:?}: {refusal:?}"))
    }

    /// The result without its envelope. Lists are arrays, and every scalar is a string.
    pub async fn try_call(&self, service: &str, action: &str, params: Params<'_>) -> Result<Value, Refusal> {
        let region = if service == "iam" { "us-east-1" } else { &self.region };
        let signing_name = if service.starts_with("elb") { "elasticloadbalancing" } else { service };
        self.try_scoped(Scope { service: signing_name, region, time: SystemTime::now() }, service, action, params).await
    }

    pub async fn try_scoped(
        &self,
        scope: Scope<'_>,
        service: &str,
        action: &str,
        params: Params<'_>,
    ) -> Result<Value, Refusal> {
        let (version, result, error) = match service {
            "ec2" => ("2016-11-15", String::new(), "/Response/Errors/Error/Code"),
            "iam" => ("2010-05-08", format!("/{action}Result"), "/ErrorResponse/Error/Code"),
            "sts" => ("2011-06-15", format!("/{action}Result"), "/ErrorResponse/Error/Code"),
            "elb" => ("2012-06-01", format!("/{action}Result"), "/ErrorResponse/Error/Code"),
            "elbv2" => ("2015-12-01", format!("/{action}Result"), "/ErrorResponse/Error/Code"),
            _ => panic!("no such service: {service}"),
        };
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", version)])
            .extend_pairs(params)
            .finish();
        // This one action is not signed, because its caller has no key yet.
        let scope = (action != "AssumeRoleWithWebIdentity").then_some(scope);
        let (status, _, body) = self.send(scope, "POST", "/", FORM, form).await;
        if self.checks_replies {
            model::check_reply(service, action, status, &body);
        }
        let document = xml::to_json(&body);
        if status != 200 {
            let mut code = document.pointer(error);
            if code.is_none() && self.simulator.is_none() {
                // moto refuses a caller in a shape that is neither EC2's nor IAM's.
                code = document.pointer("/ErrorResponse/Errors/Error/Code");
            }
            return Err((status, text(code.unwrap_or_else(|| panic!("{action}: {status} with no code: {body}")))));
        }
        Ok(document.pointer(&format!("/{action}Response{result}")).cloned().unwrap_or_default())
    }

    /// Makes a call that is written as one line, like `CreateVpc CidrBlock=10.0.0.0/16` or `iam:ListRoles`.
    pub async fn try_line(&self, line: &str) -> Result<Value, Refusal> {
        let mut words = line.split_whitespace();
        let action = words.next().unwrap();
        let (service, action) = action.split_once(':').unwrap_or(("ec2", action));
        let params: Vec<_> = words.map(|word| word.split_once('=').unwrap()).collect();
        self.try_call(service, action, &params).await
    }

    pub async fn run(&self, line: &str) -> Value {
        self.try_line(line).await.unwrap_or_else(|refusal| panic!("{line}: {refusal:?}"))
    }

    /// One text from the reply, such as the new ID.
    pub async fn read(&self, line: &str, pointer: &str) -> String {
        let reply = self.run(line).await;
        text(reply.pointer(pointer).unwrap_or_else(|| panic!("{line}: no {pointer} in {reply}")))
    }

    pub fn configure(&self, change: impl FnOnce(&mut trowel_sandbox::aws::Options)) {
        self.simulator().configure(|options| change(&mut options.aws));
    }

    /// Calls EFS. `path` is like `file-systems?MaxItems=1`, and a body of `Null` is not sent.
    pub async fn efs(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_efs(method, path, body).await.unwrap_or_else(|refusal| panic!("{method} {path}: {refusal:?}"))
    }

    pub async fn try_efs(&self, method: &str, path: &str, body: Value) -> Result<Value, Refusal> {
        let scope = Scope { service: "elasticfilesystem", region: &self.region, time: SystemTime::now() };
        let path = format!("/2015-02-01/{path}");
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, error, body) = self.send(Some(scope), method, &path, "application/json", body).await;
        if self.checks_replies {
            model::check_efs_reply(method, &path, status, &body);
        }
        if status >= 300 {
            return Err((status, error.unwrap_or_else(|| panic!("{method} {path}: {status} with no code: {body}"))));
        }
        Ok(serde_json::from_str(&body).unwrap_or_default())
    }

    /// Returns the status, the code of an error if a header has it, and the body.
    async fn send(
        &self,
        scope: Option<Scope<'_>>,
        method: &str,
        path: &str,
        content_type: &str,
        body: String,
    ) -> (u16, Option<String>, String) {
        let url = format!("{}{path}", self.own_endpoint);
        let headers = [("content-type", content_type)];
        let mut request = self.http.request(method.parse().unwrap(), &url).header("content-type", content_type);
        if let Some(scope) = scope {
            let token = self.session_token.clone();
            let identity = Credentials::new(&self.access_key_id, &self.secret_access_key, token, None, "test").into();
            let params = SigningParams::builder().identity(&identity).settings(SigningSettings::default());
            let params = params.name(scope.service).region(scope.region).time(scope.time).build().unwrap();
            let signable =
                SignableRequest::new(method, &url, headers.into_iter(), SignableBody::Bytes(body.as_bytes()));
            let (signature, _) = sign(signable.unwrap(), &params.into()).unwrap().into_parts();
            for (name, value) in signature.headers() {
                request = request.header(name, value);
            }
        }
        let reply = request.body(body).send().await.expect("AWS answers");
        let error = reply.headers().get("x-amzn-errortype").map(|code| code.to_str().unwrap().to_string());
        (reply.status().as_u16(), error, reply.text().await.unwrap())
    }
}

/// What `scripts/lab/aws.sh` wrote about the moto that it started.
fn moto_environment() -> Value {
    let folder = std::env::var_os("TROWEL_TEST_AWS")
        .map(PathBuf::from)
        .expect("TROWEL_TEST_AWS must name the folder of a running moto: run scripts/test");
    read_json(folder.join("env.json"))
}

/// Defines `mod $name { simulated; moto }` from each `async fn $name(aws: Aws)`.
macro_rules! on_both_aws {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn simulated() {
                super::$name($crate::support::aws::Aws::simulated().await).await;
            }

            #[tokio::test]
            #[ignore = "needs moto: run scripts/test"]
            async fn moto() {
                super::$name($crate::support::aws::Aws::moto().await).await;
            }
        }
    )*};
}
pub(crate) use on_both_aws;
