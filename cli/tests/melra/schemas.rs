//! Tests that the files in `schemas/` are what the Rust types generate.

use std::{env, fs};

use melra_core::{
    input::full_schema,
    operation::OperationFields,
    policy::Rules,
    request::Request,
    task::receipt::{Certificate, Receipt},
};
use melra_workflows::full_definition_schema;

use crate::support::fixture::repository_path;

/// The command that rewrites the published schemas.
const REGENERATE: &str = "UPDATE_SCHEMAS=1 cargo test --workspace --test melra schemas";

#[test]
fn the_published_schemas_match_the_types() {
    let schemas = [
        ("request", full_schema::<Request<OperationFields>>()),
        ("policy", full_schema::<Rules>()),
        ("workflow", full_definition_schema()),
        ("receipt", full_schema::<Receipt>()),
        ("certificate", full_schema::<Certificate>()),
    ];
    for (name, mut schema) in schemas {
        schema.as_object_mut().unwrap().shift_insert(1, "title".into(), format!("MELRA {name}").into());
        let file = format!("schemas/{name}.schema.json");
        let generated = format!("{schema:#}\n");
        if env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(repository_path(&file), &generated).unwrap();
        }

        let published = fs::read_to_string(repository_path(&file)).unwrap_or_default();
        assert!(published.lines().eq(generated.lines()), "{file} is out of date. Regenerate it with: {REGENERATE}");
    }
}
