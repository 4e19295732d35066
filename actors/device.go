package actors

import "github.com/granary/granary/internal/device"

type (
	// A Device is the address of a device's actor. Any goroutine may use it. It runs
	// kernels, and buffers and rings are made on it. Its methods are those of [device.Device]:
	//
	//	go doc github.com/granary/granary/internal/device Device
	Device = device.Device
	// Options tune a device. The zero value is the default.
	Options = device.Options
	// Supervision holds the times by which a device is watched. A zero is the default.
	Supervision = device.Supervision
	// A Launch is a kernel that Device.Start has set going.
	Launch = device.Launch
	// A State is a stage in a device's life.
	State = device.State
	// Health is a device's condition at one moment.
	Health = device.Health
	// Stats counts what a device has done since Open.
	Stats = device.Stats
	// An Injection is a failure that a test plants with Device.Inject.
	Injection = device.Injection
	// An Operation is a kind of call to a driver.
	Operation = device.Operation
)

// A device goes from Starting to Ready. When its driver fails it passes through
// Suspect and Restarting, to Ready again or to Lost.
const (
	Starting   = device.Starting
	Ready      = device.Ready
	Suspect    = device.Suspect
	Restarting = device.Restarting
	Lost       = device.Lost
	Closed     = device.Closed
)

// The operations that an Injection can fail.
const (
	OnLaunch   = device.OnLaunch   // a kernel that has run and written its results
	OnLoad     = device.OnLoad     // the loading of a kernel that the device does not have yet
	OnAlloc    = device.OnAlloc    // a new buffer that the pool cannot serve from its cache
	OnTransfer = device.OnTransfer // a read, write, fill or copy of a buffer
	OnRestart  = device.OnRestart  // an attempt to open the driver again
	OnSelfTest = device.OnSelfTest // a self-test, periodic or after a restart
)

var (
	// ErrClosed is the error of using a device, or its buffers, after Close.
	ErrClosed = device.ErrClosed
	// ErrUnreliable means that a device has failed too often lately. It still runs
	// what it is sent, but nothing new should be placed on it.
	ErrUnreliable = device.ErrUnreliable
)
