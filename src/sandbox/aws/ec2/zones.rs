//! Availability zones. Every region has three, `a` to `c`.

use serde_json::{Value, json};

use super::Region;
use super::filter_names::Table;
use super::filters::Filters;
use super::validation::invalid_value;
use crate::aws::form::Form;
use crate::aws::wire::Outcome;
use crate::json::Fields;

const FILTERS: Table = &[
    ("zone-name", "zoneName"),
    ("zone-id", "zoneId"),
    ("zone-type", "zoneType"),
    ("state", "zoneState"),
    ("region-name", "regionName"),
    ("opt-in-status", "optInStatus"),
];

impl Region {
    pub(super) fn zones(&self) -> [Value; 3] {
        let region = &self.name;
        // `eu-west-1` becomes `euw1`.
        let (area, rest) = region.split_once('-').unwrap_or((region, ""));
        let initials: String = rest.split('-').filter_map(|part| part.chars().next()).collect();
        [('a', 1), ('b', 2), ('c', 3)].map(|(letter, number)| {
            json!({
                "zoneName": format!("{region}{letter}"), "zoneId": format!("{area}{initials}-az{number}"),
                "zoneState": "available", "zoneType": "availability-zone", "regionName": region,
                "networkBorderGroup": region, "optInStatus": "opt-in-not-required", "messageSet": [],
            })
        })
    }

    /// The zone whose `zoneName` or `zoneId` has this value.
    pub(super) fn zone(&self, field: &str, value: &str) -> Outcome {
        let zone = self.zones().into_iter().find(|zone| zone[field] == value);
        zone.ok_or_else(|| invalid_value(format!("Value ({value}) for parameter availabilityZone is invalid.")))
    }

    pub(super) fn describe_zones(&self, form: &Form) -> Outcome {
        let filters = Filters::read(form, FILTERS)?;
        let mut zones = self.zones().to_vec();
        for (parameter, field) in [("ZoneName", "zoneName"), ("ZoneId", "zoneId")] {
            let asked = form.texts(parameter);
            asked.iter().try_for_each(|value| self.zone(field, value).map(drop))?;
            zones.retain(|zone| asked.is_empty() || asked.contains(&zone.text(field)));
        }
        zones.retain(|zone| filters.pass(zone));
        Ok(json!({"availabilityZoneInfo": zones}))
    }
}
