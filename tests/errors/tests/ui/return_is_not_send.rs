#[repara::pipeline]
pub fn find() -> Option<std::rc::Rc<u32>> {
    #[stream]
    for n in 0..10u32 {
        #[kernel]
        if n == 3 {
            return Some(std::rc::Rc::new(n));
        }
    }
    None
}

fn main() {}
