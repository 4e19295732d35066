package vk

import "unsafe"

// Each struct of this file is Vulkan's of the like name, with blanks for what is not used.
// A test holds the sizes and the named fields against vulkan_core.h.

type head struct {
	sType uint32
	pNext unsafe.Pointer
}

type applicationInfo struct {
	head
	_          *byte
	_          uint32
	_          *byte
	_          uint32
	apiVersion uint32
}

type instanceCreateInfo struct {
	head
	flags                   uint32
	pApplicationInfo        *applicationInfo
	_                       [2]uintptr
	enabledExtensionCount   uint32
	ppEnabledExtensionNames **byte
}

type extensionProperties struct {
	extensionName [256]byte
	_             uint32
}

type physicalDeviceLimits struct {
	_                              [27]uint64
	maxComputeSharedMemorySize     uint32
	maxComputeWorkGroupCount       [3]uint32
	maxComputeWorkGroupInvocations uint32
	maxComputeWorkGroupSize        [3]uint32
	_                              [22]uint64
	timestampPeriod                float32
	_                              [19]uint32
}

type physicalDeviceProperties struct {
	apiVersion, driverVersion, vendorID, deviceID, deviceType uint32

	deviceName        [256]byte
	pipelineCacheUUID [16]byte
	limits            physicalDeviceLimits
	_                 [5]uint32
}

type physicalDeviceProperties2 struct {
	head
	properties physicalDeviceProperties
}

type physicalDeviceMaintenance3Properties struct {
	head
	_                       uint32
	maxMemoryAllocationSize uint64
}

type physicalDeviceFloatControlsProperties struct {
	head
	denormBehaviorIndependence, roundingModeIndependence                            uint32
	_, shaderSignedZeroInfNanPreserveFloat32, shaderSignedZeroInfNanPreserveFloat64 uint32
	_, shaderDenormPreserveFloat32, shaderDenormPreserveFloat64                     uint32
	_                                                                               [3]uint32
	_, shaderRoundingModeRTEFloat32, shaderRoundingModeRTEFloat64                   uint32
	_                                                                               [3]uint32
}

type physicalDeviceFeatures struct {
	_                          [39]uint32
	shaderFloat64, shaderInt64 uint32
	_                          [14]uint32
}

type physicalDeviceFeatures2 struct {
	head
	features physicalDeviceFeatures
}

type physicalDeviceVulkan11Features struct {
	head
	storageBuffer16BitAccess uint32
	_                        [11]uint32
}

type physicalDeviceVulkan12Features struct {
	head
	_, _, storageBuffer8BitAccess, _, _                uint32
	shaderBufferInt64Atomics, shaderSharedInt64Atomics uint32
	_                                                  [31]uint32
	bufferDeviceAddress                                uint32
	_                                                  [8]uint32
}

type queueFamilyProperties struct {
	queueFlags, queueCount, timestampValidBits uint32
	_                                          [3]uint32
}

type memoryType struct{ propertyFlags, heapIndex uint32 }

type memoryHeap struct {
	size  uint64
	flags uint32
}

type physicalDeviceMemoryProperties struct {
	memoryTypeCount uint32
	memoryTypes     [32]memoryType
	memoryHeapCount uint32
	memoryHeaps     [16]memoryHeap
}

type deviceQueueCreateInfo struct {
	head
	_, queueFamilyIndex, queueCount uint32
	pQueuePriorities                *float32
}

type deviceCreateInfo struct {
	head
	_, queueCreateInfoCount uint32
	pQueueCreateInfos       *deviceQueueCreateInfo
	_                       [2]uintptr
	enabledExtensionCount   uint32
	ppEnabledExtensionNames **byte
	_                       uintptr
}

type bufferCreateInfo struct {
	head
	_           uint32
	size        uint64
	usage, _, _ uint32
	_           uintptr
}

type memoryRequirements struct {
	size, _        uint64
	memoryTypeBits uint32
}

type memoryAllocateFlagsInfo struct {
	head
	flags, _ uint32
}

type memoryAllocateInfo struct {
	head
	allocationSize  uint64
	memoryTypeIndex uint32
}

type bufferDeviceAddressInfo struct {
	head
	buffer uintptr
}

type pushConstantRange struct{ stageFlags, _, size uint32 }

type pipelineLayoutCreateInfo struct {
	head
	_                      [2]uintptr
	pushConstantRangeCount uint32
	pPushConstantRanges    *pushConstantRange
}

type shaderModuleCreateInfo struct {
	head
	_        uint32
	codeSize int
	pCode    *uint32
}

type pipelineCacheCreateInfo struct {
	head
	_               uint32
	initialDataSize int
	pInitialData    *byte
}

type specializationMapEntry struct {
	constantID, offset uint32
	size               int
}

type specializationInfo struct {
	mapEntryCount uint32
	pMapEntries   *specializationMapEntry
	dataSize      int
	pData         *uint32
}

type pipelineShaderStageCreateInfo struct {
	head
	_, stage            uint32
	module              uintptr
	pName               *byte
	pSpecializationInfo *specializationInfo
}

type computePipelineCreateInfo struct {
	head
	_         uint32
	stage     pipelineShaderStageCreateInfo
	layout, _ uintptr
	_         int32
}

type commandPoolCreateInfo struct {
	head
	_, queueFamilyIndex uint32
}

type commandBufferAllocateInfo struct {
	head
	commandPool           uintptr
	_, commandBufferCount uint32
}

type commandBufferBeginInfo struct {
	head
	_ [2]uintptr
}

type fenceCreateInfo struct {
	head
	_ uint32
}

type queryPoolCreateInfo struct {
	head
	_, queryType, queryCount, _ uint32
}

type memoryBarrier struct {
	head
	srcAccessMask, dstAccessMask uint32
}

type bufferCopy struct{ srcOffset, dstOffset, size int }

type submitInfo struct {
	head
	_                  [3]uintptr
	commandBufferCount uint32
	pCommandBuffers    *uintptr
	_                  [2]uintptr
}
