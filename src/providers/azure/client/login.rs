//! A service principal's token, and the hosts of each of Azure's clouds.

use std::time::Duration;

use reqwest::header::HeaderValue;
use serde::Deserialize;
use trowel_cloud::{
    Endpoint, Kind, Pass, Result, Transport,
    account::fingerprint,
    guard,
    http::{self, Intent, Route, Trust},
};
use url::{Url, form_urlencoded};

use super::classify;

/// A token's lifetime, if the reply does not state it.
const DEFAULT_TOKEN_SECONDS: u64 = 600;

/// The service's settings. Each replaces the URL that goes with the datacenter's location.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map of settings")]
pub struct Endpoints {
    pub resource_manager: Option<Endpoint>,
    pub login: Option<Endpoint>,
}

/// Who works in Azure. Each platform fills this in from its own objects.
pub struct ServicePrincipal<'a> {
    pub tenant: &'a str,
    pub client_id: &'a str,
    pub client_secret: &'a str,
    pub subscription: &'a str,
    /// What to check if Azure refuses the credentials.
    pub advice: String,
}

pub struct Login {
    pub resource_manager: Url,
    pub url: Url,
    /// It holds the secret.
    pub form: String,
}

/// The hosts of one of Azure's clouds.
struct Hosts {
    resource_manager: &'static str,
    login: &'static str,
}

impl Hosts {
    fn of(location: &str) -> Self {
        if location.starts_with("china") {
            Self { resource_manager: "management.chinacloudapi.cn", login: "login.chinacloudapi.cn" }
        } else if location.starts_with("usgov") || location.starts_with("usdod") {
            Self { resource_manager: "management.usgovcloudapi.net", login: "login.microsoftonline.us" }
        } else {
            Self { resource_manager: "management.azure.com", login: "login.microsoftonline.com" }
        }
    }
}

impl Endpoints {
    fn resource_manager_url(&self, location: &str) -> String {
        base_url(self.resource_manager.as_ref(), Hosts::of(location).resource_manager)
    }

    fn login_url(&self, location: &str) -> String {
        base_url(self.login.as_ref(), Hosts::of(location).login)
    }
}

fn base_url(configured: Option<&Endpoint>, default_host: &str) -> String {
    configured.map_or(format!("https://{default_host}"), Endpoint::to_string)
}

impl Login {
    pub fn new(endpoints: &Endpoints, location: &str, principal: &ServicePrincipal<'_>) -> Result<Self> {
        let resource_manager = endpoints.resource_manager_url(location);
        let login = endpoints.login_url(location);
        // A token is for the cloud's own Resource Manager, even if a setting leads there through a proxy.
        let audience = Hosts::of(location).resource_manager;
        let parse =
            |url: &str| guard::endpoint(url).map_err(|cause| Kind::Platform.because(format!("Azure's URL {cause}")));
        let url = guard::below(parse(&login)?, &[principal.tenant, "oauth2", "v2.0", "token"]);
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", principal.client_id)
            .append_pair("client_secret", principal.client_secret)
            .append_pair("scope", &format!("https://{audience}/.default"))
            .finish();
        let url = url.ok_or_else(|| Kind::Configuration.because("tenantID is not a tenant's ID or name"))?;
        Ok(Self { resource_manager: parse(&resource_manager)?, url, form })
    }

    /// The `Authorization` header, and how long it lasts.
    pub async fn token(&self, transport: &Transport, pass: &Pass<'_>) -> Result<(HeaderValue, Duration)> {
        let client = transport.client(&self.url, &Trust::SystemRoots)?;
        let request = || {
            let request = client.post(self.url.clone()).header("content-type", "application/x-www-form-urlencoded");
            Ok(request.body(self.form.clone()))
        };
        let route = Route::login("Entra ID", fingerprint(&self.form));
        let reply =
            http::send(pass, route, Intent::Read, request).await.map_err(|error| error.context("cannot log in"))?;
        if !reply.status.is_success() {
            return Err(classify::login(&reply));
        }
        let header = reply.body["access_token"].as_str().and_then(|token| format!("Bearer {token}").parse().ok());
        let mut header: HeaderValue =
            header.ok_or_else(|| Kind::Unavailable.because("Entra ID's reply to the login has no usable token"))?;
        header.set_sensitive(true);
        Ok((header, Duration::from_secs(reply.body["expires_in"].as_u64().unwrap_or(DEFAULT_TOKEN_SECONDS))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sovereign_clouds_secret_never_goes_to_the_public_one() {
        let login = |location| Endpoints::default().login_url(location);
        assert_eq!(login("westeurope"), "https://login.microsoftonline.com");
        assert_eq!(login("chinanorth3"), "https://login.chinacloudapi.cn");
        assert_eq!(login("usgovvirginia"), "https://login.microsoftonline.us");
    }
}
