//! Turns the images in a task's result into MCP image items, which a model can see. Inside the reply's JSON they would
//! be pages of base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use melra_actors::Report;
use melra_core::{
    image,
    operation::{Kind, mcp::McpAction},
};
use rmcp::model::ContentBlock;
use serde_json::Value;

/// The most images that are taken from one result of an upstream server.
const MAX_UPSTREAM_IMAGES: usize = 20;
/// No real image is shorter than this, and a shorter text might also occur elsewhere in the JSON.
const MIN_IMAGE_BYTES: usize = 24;

/// Returns the result's screenshot or image file, and the images that an upstream server sent. The data of each
/// upstream image is replaced in `json` by a note that points to its item.
pub(crate) fn extract_images(report: &Report, json: &mut String) -> Vec<ContentBlock> {
    let mut images = Vec::new();
    let Some(output) = &report.output else { return images };

    // Despite its name, `png` may hold an image in any format.
    if let Some(bytes) = output.png.as_deref()
        && let Some(media_type) = image::media_type(bytes)
    {
        images.push(ContentBlock::image(BASE64_STANDARD.encode(bytes), media_type));
    }

    if report.task.is_action(Kind::Mcp, McpAction::Call) {
        for data in upstream_image_data(&output.result).take(MAX_UPSTREAM_IMAGES) {
            let Some(media_type) = detect_media_type(data) else { continue };
            images.push(ContentBlock::image(data, media_type));
            let note = format!("\"(image {} of this reply)\"", images.len());
            *json = json.replace(&format!("\"{data}\""), &note);
        }
    }
    images
}

/// Returns the base64 data of each image item in the result of an upstream server's tool.
fn upstream_image_data(result: &Value) -> impl Iterator<Item = &str> {
    let items = result["content"].as_array().into_iter().flatten();
    items.filter(|item| item["type"] == "image").filter_map(|item| item["data"].as_str())
}

/// Returns the media type of base64 data, or `None` if the data is not an image.
fn detect_media_type(base64: &str) -> Option<&'static str> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    if bytes.len() < MIN_IMAGE_BYTES {
        return None;
    }
    image::media_type(&bytes)
}
