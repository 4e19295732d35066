package gateway

// The limits that tests lower.
var MaxOpen, MaxIdle, MaxRemembered, MaxKept = &maxOpen, &maxIdle, &maxRemembered, &maxKept
