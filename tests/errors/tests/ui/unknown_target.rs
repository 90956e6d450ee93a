#[repara::pipeline]
fn a_kernel() {
    #[stream]
    for n in 0..10u32 {
        #[kernel(target(gpu))]
        println!("{n}");
    }
}

#[repara::pipeline]
fn an_fpga() {
    #[stream]
    for n in 0..10u32 {
        #[farm(target(fpga))]
        println!("{n}");
    }
}

#[repara::pipeline]
fn a_slip() {
    #[stream]
    for n in 0..10u32 {
        #[farm(target(gup))]
        println!("{n}");
    }
}

fn main() {}
