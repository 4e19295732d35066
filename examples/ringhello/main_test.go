package main

func Example() {
	main()
	// Output: [4 20 6]
}
