//! A request to Azure, together with the settings that apply to it.

use jiff::civil::Date;
use url::form_urlencoded;

use super::errors::bad_request;
use super::ids::SUBSCRIPTION;
use super::options::Options;
use crate::Request;
use crate::endpoint::Endpoint;
use crate::reply::{Outcome, Reply};

pub struct Call<'a> {
    pub request: &'a Request,
    pub options: &'a Options,
    /// What every URL in a reply begins with.
    pub base: String,
    pub endpoint: Endpoint,
}

impl Call<'_> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.request.headers.get(name).map(String::as_str)
    }

    pub fn version(&self) -> String {
        let mut query = form_urlencoded::parse(self.request.query.as_bytes());
        query.find(|(name, _)| name == "api-version").map(|(_, version)| version.into()).unwrap_or_default()
    }

    /// Any date is accepted, and behaves as the versions of early 2022 do.
    pub fn check_version(&self) -> Outcome<()> {
        let version = self.version();
        if version.is_empty() {
            let message = "The api-version query parameter (?api-version=) is required for all requests.";
            return Err(bad_request("MissingApiVersionParameter", message));
        }
        let date = version.strip_suffix("-preview").unwrap_or(&version);
        if !date.parse::<Date>().is_ok_and(|parsed| parsed.to_string() == date) {
            return Err(bad_request("InvalidApiVersionParameter", format!("The api-version '{version}' is invalid.")));
        }
        Ok(())
    }

    pub fn with_retry_after(&self, reply: Reply) -> Reply {
        match self.options.retry_after {
            Some(seconds) => reply.header("retry-after", seconds.to_string()),
            None => reply,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/subscriptions/{SUBSCRIPTION}/{path}?api-version={}", self.base, self.version())
    }
}
