//! Pictures of any size, as a prompt's content block.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// A square PNG of noise, which takes three bytes a pixel however it is packed.
pub fn png(side: u32, seed: u64) -> Vec<u8> {
    let mut pixels = vec![0; (3 * side * side) as usize];
    fastrand::Rng::with_seed(seed).fill(&mut pixels);
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(Cursor::new(&mut file), side, side);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::NoCompression);
    encoder.write_header().unwrap().write_image_data(&pixels).unwrap();
    file
}

pub fn picture(side: u32, seed: u64) -> Value {
    json!({"type": "image", "data": BASE64_STANDARD.encode(png(side, seed)), "mimeType": "image/png"})
}
