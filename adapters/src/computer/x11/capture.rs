//! Takes a screenshot of an X screen, and converts the server's pixels to RGB.

use x11rb::{
    connection::Connection,
    protocol::xproto::{ConnectionExt, ImageFormat, ImageOrder, VisualClass},
};

use super::connection::Desktop;
use crate::computer::{error::ComputerError, screenshot::Screenshot};

/// The mask that asks the server for every bit of each pixel.
const ALL_PLANES: u32 = !0;
/// The red, green and blue masks of nearly every screen.
const COMMON_MASKS: [u32; 3] = [0xff_0000, 0xff00, 0xff];

/// How the server lays out the pixels of an image.
struct PixelFormat {
    bytes_per_pixel: usize,
    /// Each row is padded to a multiple of this many bytes.
    row_alignment: usize,
    /// The bits of a pixel that hold red, green and blue.
    masks: [u32; 3],
    is_little_endian: bool,
}

impl Desktop {
    /// Checks that the screen has a pixel format that [`Self::capture`] understands.
    pub(in crate::computer) fn check_capture(&self) -> Result<(), ComputerError> {
        self.pixel_format()?;
        Ok(())
    }

    /// Takes a screenshot of the whole screen.
    pub(in crate::computer) fn capture(&self) -> Result<Screenshot, ComputerError> {
        let format = self.pixel_format()?;
        // This refuses a screen that has no size.
        self.screen_rect()?;
        let width = self.screen.width_in_pixels;
        let height = self.screen.height_in_pixels;
        let root = self.screen.root;
        let image = self.server.get_image(ImageFormat::Z_PIXMAP, root, 0, 0, width, height, ALL_PLANES)?.reply()?;

        let bytes_per_row = (usize::from(width) * format.bytes_per_pixel).next_multiple_of(format.row_alignment);
        let mut rgb = Vec::with_capacity(usize::from(width) * usize::from(height) * 3);
        for row in image.data.chunks_exact(bytes_per_row) {
            for pixel in row.chunks_exact(format.bytes_per_pixel).take(width.into()) {
                rgb.extend_from_slice(&format.to_rgb(pixel));
            }
        }
        Ok(Screenshot { width, height, rgb })
    }

    /// Returns the screen's pixel format, which must be true colour in whole bytes.
    fn pixel_format(&self) -> Result<PixelFormat, ComputerError> {
        let setup = self.server.setup();
        let screen = &self.screen;
        let format = setup.pixmap_formats.iter().find(|format| format.depth == screen.root_depth);
        let mut visuals = screen.allowed_depths.iter().flat_map(|depth| &depth.visuals);
        let visual = visuals.find(|visual| visual.visual_id == screen.root_visual);

        if let Some(format) = format
            && let Some(visual) = visual
            && visual.class == VisualClass::TRUE_COLOR
            && matches!(format.bits_per_pixel, 8 | 16 | 24 | 32)
        {
            return Ok(PixelFormat {
                bytes_per_pixel: usize::from(format.bits_per_pixel / 8),
                row_alignment: usize::from(format.scanline_pad / 8).max(1),
                masks: [visual.red_mask, visual.green_mask, visual.blue_mask],
                is_little_endian: setup.image_byte_order == ImageOrder::LSB_FIRST,
            });
        }
        Err(ComputerError::unavailable("screenshot", "the screen is not true colour; start it with a depth of 24"))
    }
}

impl PixelFormat {
    /// Converts the bytes of one pixel to red, green and blue.
    fn to_rgb(&self, pixel: &[u8]) -> [u8; 3] {
        // The usual format needs no arithmetic, which matters over millions of pixels.
        if let &[blue, green, red, _] = pixel
            && self.masks == COMMON_MASKS
            && self.is_little_endian
        {
            return [red, green, blue];
        }

        let shift_in = |value: u32, byte: &u8| value << 8 | u32::from(*byte);
        let value =
            if self.is_little_endian { pixel.iter().rfold(0, shift_in) } else { pixel.iter().fold(0, shift_in) };
        // Dividing a colour's bits by its mask scales the colour to 0..=255, wherever in the pixel the bits lie.
        self.masks.map(|mask| (u64::from(value & mask) * 255 / u64::from(mask.max(1))) as u8)
    }
}
