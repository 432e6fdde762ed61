//! EFS, which speaks REST and JSON where the other services take forms and answer in XML.

use reqwest::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use trowel_api::v1::Blocker;
use trowel_cloud::{
    Error, Kind, Result,
    http::{Intent, MAX_PAGES},
};

use super::{List, Service, Session, Tag, request::Request, unusable};

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct FileSystem {
    #[serde(rename = "FileSystemId")]
    pub id: String,
    #[serde(default)]
    pub creation_token: String,
    #[serde(rename = "LifeCycleState")]
    pub state: String,
    #[serde(default)]
    tags: Vec<Tag>,
}

impl FileSystem {
    pub fn planned(id: &str) -> Self {
        Self { id: id.to_owned(), state: "available".to_owned(), ..Self::default() }
    }

    pub fn tags(&self) -> List<Tag> {
        List { items: self.tags.clone() }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct MountTarget {
    #[serde(rename = "MountTargetId")]
    pub id: String,
    pub subnet_id: String,
    #[serde(default)]
    pub vpc_id: String,
    #[serde(default, rename = "AvailabilityZoneName")]
    pub zone: String,
    #[serde(default)]
    pub network_interface_id: String,
    #[serde(rename = "LifeCycleState")]
    pub state: String,
}

impl MountTarget {
    pub fn blocker(&self) -> Blocker {
        Blocker::new("mount target", &self.id, &self.subnet_id)
    }
}

impl Session<'_> {
    pub async fn file_systems(&self) -> Result<Vec<FileSystem>> {
        self.list_in_efs("DescribeFileSystems", "file-systems", "FileSystems", &[]).await
    }

    /// Fails with [`Kind::Gone`] if there is no such file system.
    pub async fn mount_targets(&self, file_system: &str) -> Result<Vec<MountTarget>> {
        let filter = [("FileSystemId", file_system)];
        self.list_in_efs("DescribeMountTargets", "mount-targets", "MountTargets", &filter).await
    }

    pub async fn create_in_efs<T: DeserializeOwned>(&self, action: &str, collection: &str, body: Value) -> Result<T> {
        let reply = self.send_change(&Request::rest(action, Method::POST, &[collection], &[], Some(body))).await?;
        serde_json::from_str(&reply).map_err(|_| Error::unsettled(unusable(Service::Efs, action)))
    }

    pub async fn delete_in_efs(&self, action: &str, collection: &str, id: &str) -> Result<()> {
        self.send_change(&Request::rest(action, Method::DELETE, &[collection, id], &[], None)).await.map(drop)
    }

    async fn list_in_efs<T: DeserializeOwned>(
        &self,
        action: &str,
        collection: &str,
        key: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let mut marker: Option<String> = None;
        for _ in 0..MAX_PAGES {
            let query =
                Vec::from_iter(filter.iter().copied().chain(marker.as_deref().map(|marker| ("Marker", marker))));
            let request = Request::rest(action, Method::GET, &[collection], &query, None);
            let reply = self.reads.share(&request.key(), Box::pin(self.authenticated(&request, Intent::Read))).await?;
            let page: Value = serde_json::from_str(&reply).map_err(|_| unusable(Service::Efs, action))?;
            all.extend(Vec::<T>::deserialize(&page[key]).map_err(|_| unusable(Service::Efs, action))?);
            marker = page["NextMarker"].as_str().filter(|marker| !marker.is_empty()).map(str::to_owned);
            if marker.is_none() {
                return Ok(all);
            }
        }
        Err(Kind::Unavailable.because(format!("EFS's reply to {action} has over {MAX_PAGES} pages")))
    }
}
