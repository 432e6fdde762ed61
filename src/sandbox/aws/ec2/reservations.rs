//! Reservations, which keep a part of a subnet from being handed out.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::blocks::{blocks, overlap};
use super::describe::shown;
use super::kinds::{RESERVATION, SUBNET};
use super::validation::{invalid_value, one_of, parsed};
use super::{Region, tags};
use crate::aws::call::Call;
use crate::aws::form::{Form, missing};
use crate::aws::wire::Outcome;
use crate::json::Fields;

impl Region {
    pub(super) fn create_reservation(&mut self, form: &Form) -> Outcome {
        let (subnet_id, subnet) = self.named(&SUBNET, form)?;
        let cidr = parsed::<IpNet>(form, "Cidr")?.ok_or_else(|| missing("Cidr"))?.trunc();
        let kind =
            one_of(form, "ReservationType", &["prefix", "explicit"])?.ok_or_else(|| missing("ReservationType"))?;
        if !blocks(subnet).any(|block| block.contains(&cidr)) {
            return Err(invalid_value(format!("The CIDR '{cidr}' is not within the subnet {subnet_id}.")));
        }
        let others = self.all(&RESERVATION).filter(|other| other["subnetId"] == subnet_id);
        if others.filter_map(|other| other.text("cidr").parse().ok()).any(|other| overlap(other, cidr)) {
            return Err(invalid_value(format!("The CIDR '{cidr}' conflicts with another reservation.")));
        }
        let reservation = json!({
            "subnetId": subnet_id, "cidr": cidr.to_string(), "reservationType": kind,
            "description": form.get("Description"), "tagSet": tags::specified(form, &RESERVATION)?,
        });
        let id = self.add(&RESERVATION, reservation);
        Ok(json!({"subnetCidrReservation": self.created(&id)}))
    }

    /// One page holds both families, each in a list of its own.
    pub(super) fn get_reservations(&self, call: &Call) -> Outcome {
        let (subnet, _) = self.named(&SUBNET, call.form)?;
        let found = self.search(&RESERVATION, call.form)?.into_iter().filter(|it| it["subnetId"] == subnet);
        let page = call.page_shown("both", found.map(|it| (it.text(RESERVATION.id_field).into(), it)), shown)?;
        let (ipv6, ipv4): (Vec<&Value>, _) = page.items("both").iter().partition(|it| it.text("cidr").contains(':'));
        Ok(json!({
            "subnetIpv4CidrReservationSet": ipv4, "subnetIpv6CidrReservationSet": ipv6, "nextToken": page["nextToken"],
        }))
    }

    pub(super) fn delete_reservation(&mut self, form: &Form) -> Outcome {
        let (id, reservation) = self.named(&RESERVATION, form)?;
        let deleted = shown(reservation);
        self.resources.remove(id);
        Ok(json!({"deletedSubnetCidrReservation": deleted}))
    }
}
