//! Takes the picture of an X screen.

use x11rb::{
    connection::Connection,
    protocol::xproto::{ConnectionExt, ImageFormat, ImageOrder, VisualClass},
};

use super::Desktop;
use crate::computer::{error::Error, picture::Picture};

/// How the server packs a pixel.
struct Packing {
    bytes: usize,
    /// Rows are a multiple of this many bytes long.
    row_unit: usize,
    /// The bits of red, green and blue.
    masks: [u32; 3],
    little_endian: bool,
}

impl Desktop {
    pub(in crate::computer) fn check_capture(&self) -> Result<(), Error> {
        self.packing().map(drop)
    }

    pub(in crate::computer) fn capture(&self) -> Result<Picture, Error> {
        let packing = self.packing()?;
        let _ = self.screen()?;
        let width = self.screen.width_in_pixels;
        let height = self.screen.height_in_pixels;
        let image = self.server.get_image(ImageFormat::Z_PIXMAP, self.screen.root, 0, 0, width, height, !0)?.reply()?;
        let mut rgb = Vec::with_capacity(usize::from(width) * usize::from(height) * 3);
        for row in image.data.chunks_exact((usize::from(width) * packing.bytes).next_multiple_of(packing.row_unit)) {
            for pixel in row.chunks_exact(packing.bytes).take(width.into()) {
                rgb.extend_from_slice(&packing.colour(pixel));
            }
        }
        Ok(Picture { width, height, rgb })
    }

    fn packing(&self) -> Result<Packing, Error> {
        let setup = self.server.setup();
        let screen = &self.screen;
        let format = setup.pixmap_formats.iter().find(|format| format.depth == screen.root_depth);
        let mut visuals = screen.allowed_depths.iter().flat_map(|depth| &depth.visuals);
        match (format, visuals.find(|visual| visual.visual_id == screen.root_visual)) {
            (Some(format), Some(visual))
                if visual.class == VisualClass::TRUE_COLOR && matches!(format.bits_per_pixel, 8 | 16 | 24 | 32) =>
            {
                Ok(Packing {
                    bytes: usize::from(format.bits_per_pixel / 8),
                    row_unit: usize::from(format.scanline_pad / 8).max(1),
                    masks: [visual.red_mask, visual.green_mask, visual.blue_mask],
                    little_endian: setup.image_byte_order == ImageOrder::LSB_FIRST,
                })
            }
            _ => Err(Error::Lacks("screenshot", "the screen is not true colour; start it with a depth of 24".into())),
        }
    }
}

impl Packing {
    fn colour(&self, pixel: &[u8]) -> [u8; 3] {
        // Nearly every screen.
        if let (&[blue, green, red, _], [0xff_0000, 0xff00, 0xff], true) = (pixel, self.masks, self.little_endian) {
            return [red, green, blue];
        }
        let push = |value: u32, byte: &u8| value << 8 | u32::from(*byte);
        let value = if self.little_endian { pixel.iter().rfold(0, push) } else { pixel.iter().fold(0, push) };
        self.masks.map(|mask| (u64::from(value & mask) * 255 / u64::from(mask.max(1))) as u8)
    }
}
