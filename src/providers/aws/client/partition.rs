//! Where a region's services are. China, GovCloud and the like have names and an IAM of their own.

use trowel_cloud::{Endpoint, Kind, Result, guard};
use url::Url;

use super::{Endpoints, Service};

struct Partition {
    region_prefix: &'static str,
    /// As it appears in an ARN.
    name: &'static str,
    domain: &'static str,
    iam_region: &'static str,
}

const PARTITIONS: [Partition; 7] = [
    Partition { region_prefix: "cn-", name: "aws-cn", domain: "amazonaws.com.cn", iam_region: "cn-north-1" },
    Partition { region_prefix: "us-gov-", name: "aws-us-gov", domain: "amazonaws.com", iam_region: "us-gov-west-1" },
    Partition { region_prefix: "eusc-", name: "aws-eusc", domain: "amazonaws.eu", iam_region: "eusc-de-east-1" },
    Partition { region_prefix: "us-iso-", name: "aws-iso", domain: "c2s.ic.gov", iam_region: "us-iso-east-1" },
    Partition { region_prefix: "us-isob-", name: "aws-iso-b", domain: "sc2s.sgov.gov", iam_region: "us-isob-east-1" },
    Partition { region_prefix: "eu-isoe-", name: "aws-iso-e", domain: "cloud.adc-e.uk", iam_region: "eu-isoe-west-1" },
    Partition { region_prefix: "us-isof-", name: "aws-iso-f", domain: "csp.hci.ic.gov", iam_region: "us-isof-south-1" },
];
const COMMERCIAL: Partition =
    Partition { region_prefix: "", name: "aws", domain: "amazonaws.com", iam_region: "us-east-1" };

pub struct Region {
    pub name: String,
    pub partition: &'static str,
    domain: &'static str,
    iam_region: &'static str,
}

impl Region {
    /// `None` unless it can be part of a host's name.
    pub fn new(name: &str) -> Option<Self> {
        let is_plain = !name.is_empty() && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if !is_plain {
            return None;
        }
        let partition =
            PARTITIONS.into_iter().find(|partition| name.starts_with(partition.region_prefix)).unwrap_or(COMMERCIAL);
        Some(Self {
            name: name.to_owned(),
            partition: partition.name,
            domain: partition.domain,
            iam_region: partition.iam_region,
        })
    }

    /// The region for which a request to this service is signed.
    pub fn of(&self, service: Service) -> &str {
        if service == Service::Iam { self.iam_region } else { &self.name }
    }

    /// What a role must trust for instances to take it.
    pub fn ec2_principal(&self) -> &'static str {
        if self.partition == "aws-cn" { "ec2.amazonaws.com.cn" } else { "ec2.amazonaws.com" }
    }

    pub fn url(&self, service: Service, endpoints: &Endpoints) -> Result<Url> {
        let host = match (service, self.partition) {
            (Service::Iam, "aws") => "iam".to_owned(),
            (Service::Iam, "aws-us-gov") => "iam.us-gov".to_owned(),
            _ => format!("{}.{{region}}", service.signing_name()),
        };
        let base = endpoints.of(service).map_or(format!("https://{host}.{}", self.domain), Endpoint::to_string);
        guard::endpoint(&format!("{base}/").replace("{region}", self.of(service)))
            .map_err(|cause| Kind::Platform.because(format!("the URL of {service} {cause}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(region: &str, endpoints: &Endpoints) -> [String; 2] {
        [Service::Ec2, Service::Iam].map(|service| Region::new(region).unwrap().url(service, endpoints).unwrap().into())
    }

    #[test]
    fn each_partition_has_its_own_hosts() {
        let own = |region| urls(region, &Endpoints::default()).map(|url| url.replace("https://", ""));
        assert_eq!(own("eu-west-1"), ["ec2.eu-west-1.amazonaws.com/", "iam.amazonaws.com/"]);
        assert_eq!(own("us-gov-east-1"), ["ec2.us-gov-east-1.amazonaws.com/", "iam.us-gov.amazonaws.com/"]);
        assert_eq!(own("cn-northwest-1"), ["ec2.cn-northwest-1.amazonaws.com.cn/", "iam.cn-north-1.amazonaws.com.cn/"]);
    }

    #[test]
    fn a_setting_wins_and_a_region_cannot_leave_its_place_in_it() {
        let ec2 = Endpoint::try_from("https://ec2-fips.{region}.example/".to_owned()).ok();
        let set = urls("us-east-2", &Endpoints { ec2, ..Endpoints::default() });
        assert_eq!(set, ["https://ec2-fips.us-east-2.example/", "https://iam.amazonaws.com/"]);
        assert!(["", "evil.example/", "a@b", "EU-WEST-1"].iter().all(|name| Region::new(name).is_none()));
    }
}
