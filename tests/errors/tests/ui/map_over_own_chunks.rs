struct Image(Vec<u8>);

impl std::ops::Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Image {
    pub fn chunks(&self, rows: usize) -> std::slice::Chunks<'_, u8> {
        self.0.chunks(rows * 4)
    }
}

#[repara::pipeline]
fn main() {
    let image = Image(vec![0; 16]);
    #[map]
    for rows in image.chunks(2) {
        assert_eq!(rows.len(), 8);
    }
}
