#[repara::pipeline]
fn numbered(lines: &[String], rows: &mut Vec<(u32, usize)>) {
    #[stream]
    for line in lines {
        let mut column = 0;
        #[stream(flatten)]
        for word in line.split(' ') {
            if !word.is_empty() {
                column += 1;
                #[farm]
                let length = word.len();
                rows.push((column, length));
            }
        }
    }
}

fn main() {}
