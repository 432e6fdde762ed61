//! The URLs that take the place of AWS's own.

use serde::Deserialize;
use trowel_cloud::Endpoint;

use super::Service;

const FOR_ALL: &str = "AWS_ENDPOINT_URL";

/// The service's settings. Each replaces AWS's own URL, and may hold `{region}`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a map of settings")]
pub struct Endpoints {
    pub ec2: Option<Endpoint>,
    pub iam: Option<Endpoint>,
    pub sts: Option<Endpoint>,
    pub elb: Option<Endpoint>,
    pub elbv2: Option<Endpoint>,
    pub efs: Option<Endpoint>,
}

impl Endpoints {
    pub(super) fn of(&self, service: Service) -> Option<&Endpoint> {
        match service {
            Service::Ec2 => self.ec2.as_ref(),
            Service::Iam => self.iam.as_ref(),
            Service::Sts => self.sts.as_ref(),
            Service::Elb => self.elb.as_ref(),
            Service::ElbV2 => self.elbv2.as_ref(),
            Service::Efs => self.efs.as_ref(),
        }
    }

    /// Each endpoint, with the end of the name of its own variable.
    pub fn each(&mut self) -> [(&mut Option<Endpoint>, &'static str); 6] {
        [
            (&mut self.ec2, "EC2"),
            (&mut self.iam, "IAM"),
            (&mut self.sts, "STS"),
            (&mut self.elb, "ELASTIC_LOAD_BALANCING"),
            (&mut self.elbv2, "ELASTIC_LOAD_BALANCING_V2"),
            (&mut self.efs, "EFS"),
        ]
    }

    /// Fills in what the settings leave out, from the variables that AWS's own tools read.
    pub fn complete_from(&mut self, environment: impl Fn(&str) -> Option<String>) -> Result<(), String> {
        if environment("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(());
        }
        let read = |name: String| environment(&name).filter(|url| !url.is_empty()).map(|url| (name, url));
        for (endpoint, service) in self.each().into_iter().filter(|(endpoint, _)| endpoint.is_none()) {
            if let Some((name, url)) = read(format!("{FOR_ALL}_{service}")).or_else(|| read(FOR_ALL.to_owned())) {
                *endpoint = Some(url.try_into().map_err(|cause| format!("{name}: {cause}"))?);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn completed(variables: &[(&str, &str)]) -> Result<[String; 6], String> {
        let iam = Some("https://set.example".to_owned().try_into().unwrap());
        let mut endpoints = Endpoints { iam, ..Endpoints::default() };
        let environment =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, url)| url.to_string());
        endpoints.complete_from(environment)?;
        Ok(endpoints.each().map(|(endpoint, _)| endpoint.as_ref().map(Endpoint::to_string).unwrap_or_default()))
    }

    #[test]
    fn a_setting_wins_over_a_services_variable_and_that_over_the_general_one() {
        let [all, own, set] = ["https://all.example", "https://own.example", "https://set.example"];
        let variables = [
            ("AWS_ENDPOINT_URL", all),
            ("AWS_ENDPOINT_URL_IAM", own),
            ("AWS_ENDPOINT_URL_STS", ""),
            ("AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2", own),
        ];
        assert_eq!(completed(&variables).unwrap(), [all, set, all, all, own, all]);
        let ignored = [variables[0], ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "TRUE")];
        assert_eq!(completed(&ignored).unwrap(), ["", set, "", "", "", ""]);
    }

    #[test]
    fn a_bad_url_is_named_by_its_variable() {
        assert!(completed(&[("AWS_ENDPOINT_URL_EFS", "efs")]).unwrap_err().starts_with("AWS_ENDPOINT_URL_EFS: "));
    }
}
