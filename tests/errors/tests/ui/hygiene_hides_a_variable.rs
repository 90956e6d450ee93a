macro_rules! make {
    ($name:ident) => {
        #[repara::pipeline]
        fn main() {
            let $name = 100;
            println!("{}", $name);
            #[stream]
            for n in 0..3 {
                let $name = n;
                let x = $name * 2;
                #[kernel]
                println!("{}", $name + x);
            }
        }
    };
}

make!(x);
