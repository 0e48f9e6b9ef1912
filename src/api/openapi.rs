//! The OpenAPI document: what the handlers declare, and what the gate and the problems add to each of them.

use axum::http::Method;
use serde_json::{Value, json};
use utoipa::PartialSchema as _;
use utoipa_axum::router::OpenApiRouter;

use super::{Problem, authorize, problem::MEDIA_TYPE};

pub(super) fn document(routes: OpenApiRouter) -> Value {
    let mut document = json!(routes.into_openapi());
    document["info"] = json!({
        "title": "Siding",
        "description": "Watch and control queues, and repair parked messages. Without `[auth]` no token is needed.",
        "version": "1",
    });
    let components = &mut document["components"];
    components["schemas"]["Problem"] = json!(Problem::schema());
    components["securitySchemes"] = json!({ "token": { "type": "http", "scheme": "bearer" } });
    components["responses"] = json!({ "Problem": {
        "description": "Refused (4XX), or the database or Kafka is away (503). `detail` says why.",
        "content": { MEDIA_TYPE: { "schema": { "$ref": "#/components/schemas/Problem" } } },
    } });
    for (route, operations) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in operations.as_object_mut().into_iter().flatten() {
            let method = method.to_ascii_uppercase().parse().unwrap_or(Method::POST);
            let roles = authorize::needed(&method, route)
                .map(|permission| serde_json::Value::from_iter(permission.roles().iter().map(|role| role.as_str())));
            if let Some(roles) = roles {
                (operation["x-roles"], operation["security"]) = (roles, json!([{ "token": [] }]));
            }
            for status in ["4XX", "503"] {
                operation["responses"][status] = json!({ "$ref": "#/components/responses/Problem" });
            }
        }
    }
    document
}

#[cfg(test)]
mod tests {
    fn document() -> &'static serde_json::Value {
        &crate::api::DOCUMENT
    }

    #[test]
    fn the_document_changes_only_on_purpose() {
        insta::assert_snapshot!("openapi", format!("{:#}", document()));
    }

    #[test]
    fn every_reference_in_the_document_leads_somewhere() {
        let document = document();
        let text = document.to_string();
        let references: Vec<_> = text.split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(references.len() > 50);
        for reference in references {
            assert!(document.pointer(reference).is_some(), "{reference}");
        }
    }
}
