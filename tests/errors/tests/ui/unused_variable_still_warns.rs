#![deny(unused_variables)]

#[repara::pipeline]
fn main() {
    #[stream]
    for n in 0..10u32 {
        let unused = n;
        #[kernel]
        println!("{n}");
    }
}
