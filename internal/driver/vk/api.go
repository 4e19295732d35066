// Package vk wraps the little of Vulkan 1.2 that computing needs: buffers with addresses, pipelines with one push
// constant and no descriptors, and command buffers. It opens the system's loader at run time, without cgo.
package vk

import (
	"fmt"

	"github.com/granary/granary/gpu"
)

// A function is the address of one of Vulkan's, all of whose arguments are integers or pointers.
type function uintptr

// call keeps Go memory in place if its address is converted in the call expression itself.
//
//go:uintptrescapes
func (f function) call(args ...uintptr) result { return result(invoke(f, args)) }

// do is call for a function with no result.
//
//go:uintptrescapes
func (f function) do(args ...uintptr) { invoke(f, args) }

// value is call for a function whose result is a pointer or an address.
//
//go:uintptrescapes
func (f function) value(args ...uintptr) uintptr { return invoke(f, args) }

// global has the functions that need no instance, and api the rest.
var (
	global struct{ CreateInstance, EnumerateInstanceExtensionProperties function }
	api    struct {
		EnumeratePhysicalDevices, EnumerateDeviceExtensionProperties,
		GetPhysicalDeviceProperties, GetPhysicalDeviceProperties2, GetPhysicalDeviceFeatures2,
		GetPhysicalDeviceQueueFamilyProperties, GetPhysicalDeviceMemoryProperties,
		CreateDevice, DestroyDevice, GetDeviceQueue, QueueSubmit,
		CreateBuffer, DestroyBuffer, GetBufferMemoryRequirements, BindBufferMemory, GetBufferDeviceAddress,
		AllocateMemory, FreeMemory, MapMemory,
		CreateShaderModule, DestroyShaderModule, CreatePipelineLayout, DestroyPipelineLayout,
		CreatePipelineCache, DestroyPipelineCache, GetPipelineCacheData, CreateComputePipelines, DestroyPipeline,
		CreateCommandPool, DestroyCommandPool, ResetCommandPool, AllocateCommandBuffers, BeginCommandBuffer, EndCommandBuffer,
		CmdBindPipeline, CmdPushConstants, CmdDispatch, CmdCopyBuffer, CmdFillBuffer, CmdPipelineBarrier, CmdResetQueryPool, CmdWriteTimestamp,
		CreateFence, DestroyFence, ResetFences, WaitForFences,
		CreateQueryPool, DestroyQueryPool, GetQueryPoolResults function
	}
)

// A test holds each constant of this file against vulkan_core.h.
const (
	structureTypeApplicationInfo                       = 0
	structureTypeInstanceCreateInfo                    = 1
	structureTypeDeviceQueueCreateInfo                 = 2
	structureTypeDeviceCreateInfo                      = 3
	structureTypeSubmitInfo                            = 4
	structureTypeMemoryAllocateInfo                    = 5
	structureTypeFenceCreateInfo                       = 8
	structureTypeQueryPoolCreateInfo                   = 11
	structureTypeBufferCreateInfo                      = 12
	structureTypeShaderModuleCreateInfo                = 16
	structureTypePipelineCacheCreateInfo               = 17
	structureTypePipelineShaderStageCreateInfo         = 18
	structureTypeComputePipelineCreateInfo             = 29
	structureTypePipelineLayoutCreateInfo              = 30
	structureTypeCommandPoolCreateInfo                 = 39
	structureTypeCommandBufferAllocateInfo             = 40
	structureTypeCommandBufferBeginInfo                = 42
	structureTypeMemoryBarrier                         = 46
	structureTypePhysicalDeviceVulkan11Features        = 49
	structureTypePhysicalDeviceVulkan12Features        = 51
	structureTypePhysicalDeviceFeatures2               = 1000059000
	structureTypePhysicalDeviceProperties2             = 1000059001
	structureTypeMemoryAllocateFlagsInfo               = 1000060000
	structureTypePhysicalDeviceMaintenance3Properties  = 1000168000
	structureTypePhysicalDeviceFloatControlsProperties = 1000197000
	structureTypeBufferDeviceAddressInfo               = 1000244001

	apiVersion12                             = 1<<22 | 2<<12
	instanceCreateEnumeratePortabilityBitKHR = 1

	physicalDeviceTypeIntegratedGPU = 1
	physicalDeviceTypeDiscreteGPU   = 2
	physicalDeviceTypeVirtualGPU    = 3

	shaderFloatControlsIndependenceNone = 2

	queueComputeBit = 2

	memoryPropertyDeviceLocalBit  = 1
	memoryPropertyHostVisibleBit  = 2
	memoryPropertyHostCoherentBit = 4
	memoryPropertyHostCachedBit   = 8
	memoryHeapDeviceLocalBit      = 1

	memoryAllocateDeviceAddressBit    = 2
	bufferUsageTransferSrcBit         = 1
	bufferUsageTransferDstBit         = 2
	bufferUsageStorageBufferBit       = 0x20
	bufferUsageShaderDeviceAddressBit = 0x20000

	shaderStageComputeBit    = 0x20
	pipelineBindPointCompute = 1

	pipelineStageComputeShaderBit = 0x800
	pipelineStageTransferBit      = 0x1000
	pipelineStageBottomOfPipeBit  = 0x2000
	pipelineStageHostBit          = 0x4000

	accessShaderReadBit    = 0x20
	accessShaderWriteBit   = 0x40
	accessTransferReadBit  = 0x800
	accessTransferWriteBit = 0x1000
	accessHostReadBit      = 0x2000

	queryTypeTimestamp = 2
	queryResult64Bit   = 1
	queryResultWaitBit = 2

	timeout                 = 2
	errorOutOfHostMemory    = -1
	errorOutOfDeviceMemory  = -2
	errorDeviceLost         = -4
	errorMemoryMapFailed    = -5
	errorIncompatibleDriver = -9
	errorTooManyObjects     = -10
)

// A result is a VkResult.
type result int32

// check returns an error of the class that package accel expects, or nil.
func (r result) check(doing string) error {
	switch {
	case r >= 0:
		return nil
	case r == errorOutOfHostMemory, r == errorOutOfDeviceMemory, r == errorTooManyObjects, r == errorMemoryMapFailed:
		return fmt.Errorf("%w: %s: VkResult %d", gpu.ErrOutOfMemory, doing, r)
	case r == errorDeviceLost:
		return fmt.Errorf("%w: %s: the driver has lost the device, as when it resets one on which a kernel ran too long", gpu.ErrFailed, doing)
	}
	return fmt.Errorf("%w: %s: VkResult %d", gpu.ErrFailed, doing, r)
}
