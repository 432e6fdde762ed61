//! Which route table a subnet uses. One that is associated with none uses its VPC's main table.

use serde_json::{Value, json};

use super::kinds::{ROUTE_TABLE, SUBNET};
use super::validation::invalid_value;
use super::{Region, new_id};
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

impl Region {
    pub(super) fn add_main_route_table(&mut self, vpc: &str) {
        let table = self.add_route_table(vpc, &[]);
        self.add_association(&table, None);
    }

    /// Repeating an association returns it. Another table needs `ReplaceRouteTableAssociation`.
    pub(super) fn associate_route_table(&mut self, form: &Form) -> Outcome {
        let (table_id, table) = self.named(&ROUTE_TABLE, form)?;
        let (subnet_id, subnet) = self.named(&SUBNET, form)?;
        check_same_vpc(table, subnet)?;
        let id = match self.find_association("subnetId", subnet_id) {
            Some(present) if present["routeTableId"] == table_id => present.text("routeTableAssociationId").into(),
            Some(_) => {
                let message =
                    format!("the association for route table {table_id} conflicts with an existing association");
                return Err(bad_request("Resource.AlreadyAssociated", message));
            }
            None => self.add_association(table_id, Some(subnet_id)),
        };
        Ok(json!({"associationId": id, "associationState": {"state": "associated"}}))
    }

    pub(super) fn replace_association(&mut self, form: &Form) -> Outcome {
        let old = self.named_association(form)?;
        let (table_id, table) = self.named(&ROUTE_TABLE, form)?;
        check_same_vpc(table, self.stored(old.text("routeTableId")))?;
        self.remove_association(&old);
        let id = self.add_association(table_id, old["subnetId"].as_str());
        Ok(json!({"newAssociationId": id, "associationState": {"state": "associated"}}))
    }

    pub(super) fn disassociate_route_table(&mut self, form: &Form) -> Outcome {
        let association = self.named_association(form)?;
        if association.flag("main") {
            return Err(invalid_value("cannot disassociate the main route table association"));
        }
        self.remove_association(&association);
        Ok(Value::Null)
    }

    fn named_association(&self, form: &Form) -> Outcome {
        let id = form.required("AssociationId")?;
        let unknown =
            || bad_request("InvalidAssociationID.NotFound", format!("The association ID '{id}' does not exist"));
        self.find_association("routeTableAssociationId", id).ok_or_else(unknown)
    }

    fn find_association(&self, field: &str, value: &str) -> Option<Value> {
        self.all(&ROUTE_TABLE).flat_map(|table| table.items("associationSet")).find(|it| it[field] == value).cloned()
    }

    /// Without a subnet, it makes the table the main one. Returns the new ID.
    fn add_association(&mut self, table: &str, subnet: Option<&str>) -> String {
        let id = new_id("rtbassoc-");
        let association = json!({
            "routeTableAssociationId": id, "routeTableId": table, "subnetId": subnet, "main": subnet.is_none(),
            "associationState": {"state": "associated"},
        });
        self.edit_list(table, "associationSet", |associations| associations.push(association));
        id
    }

    fn remove_association(&mut self, association: &Value) {
        self.edit_list(association.text("routeTableId"), "associationSet", |all| all.retain(|it| it != association));
    }
}

fn check_same_vpc(table: &Value, other: &Value) -> Outcome<()> {
    if table["vpcId"] != other["vpcId"] {
        return Err(invalid_value(format!(
            "route table {} belongs to a different network",
            table.text("routeTableId")
        )));
    }
    Ok(())
}
