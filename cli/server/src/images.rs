//! The images of a result, as items that a model can see. In the reply's JSON they would be pages of base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use melra_actors::Report;
use melra_core::image;
use rmcp::model::ContentBlock;

const MOST_IMAGES: usize = 20;
/// No real image is shorter, and a shorter text might also stand elsewhere in the JSON.
const SHORTEST_IMAGE: usize = 24;

/// A screenshot, an image file, or what another server sent. The data of the latter is replaced in `json` by a pointer to its item.
pub(crate) fn lift(report: &Report, json: &mut String) -> Vec<ContentBlock> {
    let Some(output) = &report.output else { return Vec::new() };
    let item = |bytes: &[u8]| Some(ContentBlock::image(BASE64_STANDARD.encode(bytes), image::media_type(bytes)?));
    let mut images = Vec::from_iter(output.png.as_deref().and_then(item));
    let content = output.result["content"].as_array().filter(|_| report.task.capability == "mcp.call");
    let sent = content.into_iter().flatten().filter(|item| item["type"] == "image");
    for data in sent.filter_map(|item| item["data"].as_str()).take(MOST_IMAGES) {
        if let Some(media_type) = media_type(data) {
            images.push(ContentBlock::image(data, media_type));
            *json = json.replace(&format!("\"{data}\""), &format!("\"(image {} of this reply)\"", images.len()));
        }
    }
    images
}

fn media_type(base64: &str) -> Option<&'static str> {
    image::media_type(&BASE64_STANDARD.decode(base64).ok().filter(|bytes| bytes.len() >= SHORTEST_IMAGE)?)
}
