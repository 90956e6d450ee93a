#[repara::pipeline]
pub async fn serve() {
    #[stream]
    for n in 0..10u32 {
        #[kernel]
        println!("{n}");
    }
}

fn main() {}
